# R2D2 on WN18RR: the paper's equations, with the released code's sizes and schedule.
seed: 42
data: r2d2-wn18rr
model:
  name: debate
  game: walks
  agents: trained
  rounds: 3
  hops: 3
  max_actions: 200
  budget: 4096 # of no use to walks
  rollouts: 20
  test_rollouts: 100
  hide: fact
  threshold: accuracy
  width: 64
  encoder: null
  judge_layers: 4
  pooling: sum
  block: 200
  judge_blocks: 1
  switch: 4000
  swap: head
  mixture: {} # nor is this, unless the swap is mixed
  rewards: {judge: {weight: 1, squash: false}}
  returns: debate
  baseline: running_mean
  entropy: 0.1
  learning_rate: 0.0005
  halving: null
  max_grad_norm: 5
trainer:
  batch_size: 64
  max_batches: 6000
  validate_every: 500
  validate_rows: 4000
  patience: null
