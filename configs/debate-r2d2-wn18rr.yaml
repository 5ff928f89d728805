# The default debate on R2D2's WN18RR, for a fixed time.
data: r2d2-wn18rr
model: debate
trainer: {max_batches: 2000, validate_every: 1000, patience: null}
