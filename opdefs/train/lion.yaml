op: ApplyLion
group: train
summary: Step by the sign of an interpolated momentum.
description: >
  Every weight moves by exactly `lr`, or not at all, so the rate is usually several times lower than
  Adam's. The sparse forms are lazy: a row that is not listed is left alone.
attrs: {T: float}
inputs:
  var: {type: ref T, doc: The weights being trained.}
  m: {type: ref T, doc: The moving average of the gradient. Starts at zero.}
  grad: {type: T, doc: The gradient of the loss with respect to the weights.}
  lr: {type: "T[]", doc: The learning rate.}
  beta1: {type: "T[]", doc: "The share of `m`, against `grad`, in the mix that sets the direction."}
  beta2: {type: "T[]", doc: The share of `m` that survives each step.}
requires: [lr >= 0]
variants: [resource, sparse, resource_sparse]
kernel: |
  var -= lr * sign(beta1 * m + (1 - beta1) * grad)
  m = beta2 * m + (1 - beta2) * grad
examples:
  - inputs: {var: [1.0, 2.0], m: [4.0, 4.0], grad: [-2.0, -8.0], lr: 0.25, beta1: 0.5, beta2: 0.75}
    outputs: {var: [0.75, 2.25], m: [2.5, 1.0]}
