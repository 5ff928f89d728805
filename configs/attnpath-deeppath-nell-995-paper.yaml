# AttnPath on DeepPath's NELL-995 tasks, as published: one agent for each task.
seed: 0
data: deeppath-nell-995
model:
  name: attnpath
  steps: 50
  forced_step: true
  next_entity: uniform
  max_neighbours: null
  hide: relation
  walk_held_out: true
  agents: per_relation
  encoder: {name: transd, width: 100, epochs: 20}
  memory_layers: 3
  memory_width: 200
  attention: true
  hidden: [512, 1024]
  episodes: 500
  min_facts: 3
  rewards: {reach: 0.1, efficiency: 0.8, diversity: 0.1, invalid: 1, embedding: {weight: 1, floor: -1}, novelty: 0}
  reward_encoder: {name: conve, width: 100, epochs: 8}
  move_likelihood: all
  entropy: 0
  l2: 0.005
  dropout: 0.1
  action_dropout: 0.1
  difficulty: true
  learning_rate: 0.001
  max_rules: 1000
  max_rule_length: 10
  weights: deeppath
  rule_facts: 10000
trainer:
  batch_size: 120
  max_epochs: 1
  patience: null
