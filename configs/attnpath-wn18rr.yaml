# AttnPath on WN18RR. The graph is sparse, so rules are long and cheap to match.
data: wn18rr
model: {name: attnpath, steps: 5, rule_facts: 10000}
