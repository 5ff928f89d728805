# The default debate on R2D2's FB15k-237, for a fixed time.
data: r2d2-fb15k-237
model: debate
trainer: {max_batches: 2000, validate_every: 1000, patience: null}
