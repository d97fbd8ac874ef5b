op: ApplyAdadelta
group: train
summary: Scale the gradient by the ratio of recent step sizes to recent gradient sizes.
attrs: {T: float}
inputs:
  var: {type: ref T, doc: The weights being trained.}
  accum: {type: ref T, doc: The moving average of the squared gradient. Starts at zero.}
  accum_update:
    type: ref T
    doc: The moving average of the squared step, before `lr` scales it. Starts at zero.
  lr: {type: "T[]", doc: The learning rate. The original method has it at 1.}
  rho: {type: "T[]", doc: The share of each average that survives a step.}
  epsilon:
    type: T[]
    doc: Added under both roots. It sizes the first steps and keeps the divisor above zero.
  grad: {type: T, doc: The gradient of the loss with respect to the weights.}
variants: [resource, sparse, resource_sparse]
kernel: |
  accum = accum * rho + grad * grad * (1 - rho)
  step = sqrt(accum_update + epsilon) * rsqrt(accum + epsilon) * grad
  var -= step * lr
  accum_update = accum_update * rho + step * step * (1 - rho)
examples:
  - inputs:
      var: [1.0, 2.0]
      accum: [2.0, 14.0]
      accum_update: [3.0, 8.0]
      lr: 0.5
      rho: 0.5
      epsilon: 1.0
      grad: [2.0, -4.0]
    outputs: {var: [0.0, 3.5], accum: [3.0, 15.0], accum_update: [3.5, 8.5]}
