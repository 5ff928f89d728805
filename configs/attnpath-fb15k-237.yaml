# AttnPath on FB15k-237, with the defaults.
data: fb15k-237
model: attnpath
