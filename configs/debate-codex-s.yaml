# The debate on CoDEx-S, with its hard false facts and, as published, a threshold for each relation.
data: codex-s
model:
  name: debate
  threshold: by_relation
  rounds: 4
  width: 128
  judge_layers: 3
  mixture: {heads: 0.6, popular: 0, strays: 0, contradicted: 0}
trainer: {max_batches: 2000, validate_every: 1000, patience: null}
