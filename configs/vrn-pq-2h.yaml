# VRN on PathQuestion's PQ-2H, with no topic entities and no hop count.
model: vrn
data: pq-2h
