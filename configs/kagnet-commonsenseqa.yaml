# KagNet on CommonsenseQA, with a small sentence encoder.
data: commonsenseqa
model:
  name: kagnet
  encoder: {name: transformer, model: sentence-transformers/all-MiniLM-L6-v2, learning_rate: 0.0001, dropout: false}
  tune: 1  # so the graph network never meets a question whose answer the encoder has seen
trainer:
  precision: auto
  max_epochs: 1
  validate_every: 1000  # so only at the end
