# VRN on PathQuestion's PQ-3H, with no topic entities and no hop count.
model: vrn
data: pq-3h
