op: ApplyWeightDecay
group: train
summary: Shrink the weights by a share of themselves.
attrs: {T: float}
inputs:
  var: {type: ref T, doc: The weights being trained.}
  lr: {type: "T[]", doc: The learning rate.}
  weight_decay: {type: "T[]", doc: Each step removes `lr` times this share of every weight.}
variants: [sparse]
kernel: var -= lr * weight_decay * var
examples:
  - inputs: {var: [4.0, -8.0], lr: 0.5, weight_decay: 0.5}
    outputs: {var: [3.0, -6.0]}
