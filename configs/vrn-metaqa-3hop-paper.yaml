# VRN on MetaQA's 3-hop questions, with 5% of the topic entities: the paper's equations, at the released code's sizes.
data: {name: metaqa-3hop, labelled: 0.05}
model:
  name: vrn
  hops: 3
  encoder: {name: bag, width: 256, names: false}
  name_encoder: {name: bag, width: 256, names: true}
  reasoner: mean
  width: 256
  beam: 8  # not used by this reasoner
  topics: 1
  estimator: variational
  samples: 1
  warm_up: 1000
  warm_up_rate: 0.01
  learning_rate: 0.001
  decay: null
  weight_decay: 0
  average: false
  max_grad_norm: 5
trainer:
  batch_size: 128
  max_batches: 2000  # the released code never stops
  validate_every: 100
  patience: null
