# KagNet on CommonsenseQA with BERT-base: the paper's network, on an encoder that is fine-tuned and then frozen.
data: commonsenseqa
model:
  name: kagnet
  encoder:
    name: transformer
    model: google-bert/bert-base-uncased
    learning_rate: 0.00003
    pooling: first
    dropout: true
    max_tokens: 64
  statement: joined
  tune: 2
  staged: true
  graph_encoder: {name: transe, width: 100, norm: 2, epochs: 10, seed: 0, run: null}
  grounding:
    hops: 3
    avoid: [hascontext, uk, us, take, make, object, person, people]
    parallel: false
    hub_penalty: 0
    threshold: 0.15
    unjoined: true
    pair_paths: 8
    paths: 32
  graph: real
  gcn: [100, 50]
  relation_bases: 0
  path_width: 128
  pair_width: 128
  path_attention: true
  pair_attention: true
  cues: false
  residual: false
  dropout: 0
  learning_rate: 0.001
  decay: null
  weight_decay: 0.0001
  max_grad_norm: 1
trainer:
  batch_size: 32
  precision: auto
  max_epochs: 17
  validate_every: 266
  patience: 5
  min_gain: 0
