op: ApplyAdagradDA
class: ApplyAdagradDa
group: train
summary: Set the weights from the sum of all gradients so far (Adagrad dual averaging).
description: >
  The old weights are never read: the new ones follow from the two accumulators and the step
  number. A weight is exactly zero while its mean gradient is within `l1` of zero.
attrs: {T: float}
inputs:
  var: {type: ref T, doc: The weights being trained. They are overwritten.}
  gradient_accumulator: {type: ref T, doc: The sum of all gradients so far. Starts at zero.}
  gradient_squared_accumulator:
    type: ref T
    doc: >
      The sum of all squared gradients so far. Start it above zero unless `l2` is, or a zero
      gradient gives NaN.
  grad: {type: T, doc: The gradient of the loss with respect to the weights.}
  lr: {type: "T[]", doc: The learning rate.}
  l1: {type: "T[]", doc: The strength of the L1 penalty. Anything not above zero turns it off.}
  l2: {type: "T[]", doc: The strength of the L2 penalty.}
  global_step:
    type: int64[]
    doc: The number of steps taken, this one included. Both penalties grow with it.
variants: [resource, sparse, resource_sparse]
functions:
  soft(x, t): sign(x) * max(abs(x) - t, 0) if l1 > 0 else x
kernel: |
  gradient_accumulator += grad
  gradient_squared_accumulator += grad * grad
  scale = l2 * (global_step * lr) + sqrt(gradient_squared_accumulator)
  var = -lr * soft(gradient_accumulator, global_step * l1) / scale
examples:
  - inputs:
      var: [7.0, 7.0]
      gradient_accumulator: [2.0, -3.0]
      gradient_squared_accumulator: [16.0, 9.0]
      grad: [3.0, 4.0]
      lr: 0.5
      l1: 1.0
      l2: 5.0
      global_step: 2
    outputs:
      var: [-0.15, 0.0]
      gradient_accumulator: [5.0, 1.0]
      gradient_squared_accumulator: [25.0, 25.0]
