# VRN on all of MetaQA: one model, with no topic entities and no hop counts.
model: {name: vrn, encoder: {noise: 0.15}}
data: metaqa
