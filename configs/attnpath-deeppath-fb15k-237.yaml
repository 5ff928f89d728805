# AttnPath on DeepPath's FB15k-237 tasks, with one agent that walks training facts only.
data: deeppath-fb15k-237
model: {name: attnpath, episodes: 30000, rule_facts: 4000}
