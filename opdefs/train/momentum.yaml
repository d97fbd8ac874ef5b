- op: ApplyMomentum
  group: train
  summary: Step against a decaying sum of gradients.
  description: >
    The sum is kept without the learning rate, so a change of `lr` acts at once on all of it.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    accum: {type: ref T, doc: The decaying sum of past gradients. Starts at zero.}
    lr: &lr {type: "T[]", doc: The learning rate.}
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
    momentum: &momentum {type: "T[]", doc: The share of `accum` that survives each step.}
  options: &options
    use_nesterov:
      type: bool
      default: false
      doc: Look one step ahead along the updated `accum`, as in Nesterov's method.
  variants: [resource, sparse, resource_sparse]
  kernel: |
    accum = accum * momentum + grad
    var -= grad * lr + accum * momentum * lr if use_nesterov else accum * lr
  examples:
    - inputs: {var: [1.0, 2.0], accum: [2.0, 0.0], lr: 0.5, grad: [1.0, -2.0], momentum: 0.5}
      outputs: {var: [0.0, 3.0], accum: [2.0, -2.0]}
    - inputs: {var: [1.0, 2.0], accum: [2.0, 0.0], lr: 0.5, grad: [1.0, -2.0], momentum: 0.5}
      options: {use_nesterov: true}
      outputs: {var: [0.0, 3.5], accum: [2.0, -2.0]}

- op: ApplyKerasMomentum
  group: train
  summary: Move by a velocity that each gradient nudges.
  description: >
    The velocity includes the learning rate, so a change of `lr` acts only on later gradients.
  attrs: {T: float}
  inputs:
    var: *var
    accum: {type: ref T, doc: The velocity of the weights. Starts at zero.}
    lr: *lr
    grad: *grad
    momentum: *momentum
  options: *options
  variants:
    ResourceApplyKerasMomentum: {form: resource}
    ResourceSparseApplyKerasMomentum: {form: resource_sparse}
  kernel: |
    accum = accum * momentum - grad * lr
    var += accum * momentum - grad * lr if use_nesterov else accum
  examples:
    - inputs: {var: [1.0, 2.0], accum: [2.0, 0.0], lr: 0.5, grad: [1.0, -2.0], momentum: 0.5}
      outputs: {var: [1.5, 3.0], accum: [0.5, 1.0]}
