# VRN on PathQuestion's PQ-3H, with no topic entities and no hop count.
model: {name: vrn, encoder: {noise: 0.08}}
data: pq-3h
