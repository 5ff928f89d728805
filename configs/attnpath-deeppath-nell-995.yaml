# AttnPath on DeepPath's NELL-995 tasks, with one agent that walks training facts only.
data: deeppath-nell-995
model: {name: attnpath, steps: 5, episodes: 60000, max_rules: 2000}
