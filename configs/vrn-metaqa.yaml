# VRN on all of MetaQA: one model, with no topic entities and no hop counts.
model: vrn
data: metaqa
