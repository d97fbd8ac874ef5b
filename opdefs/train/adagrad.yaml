- op: ApplyAdagrad
  group: train
  summary: Step against the gradient, more slowly where past gradients were large.
  description: >
    Start `accum` above zero: where it and the gradient are both zero, the weight becomes NaN.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    accum: &accum {type: ref T, doc: The sum of all squared gradients so far.}
    lr: &lr {type: "T[]", doc: The learning rate.}
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
  options: &options
    update_slots:
      type: bool
      default: true
      doc: Add the squared gradient to `accum`. If false, `accum` is only read.
  variants:
    ApplyAdagrad: {form: plain}
    ResourceApplyAdagrad: {form: resource, class: ResourceApplyAdagradV1}
    SparseApplyAdagrad: {form: sparse, class: SparseApplyAdagradV1}
    ResourceSparseApplyAdagrad: {form: resource_sparse}
  kernel: |
    if update_slots:
        accum += grad * grad
    var -= grad * lr * rsqrt(accum)
  examples:
    - inputs: {var: [1.0, 2.0], accum: [16.0, 9.0], lr: 0.5, grad: [3.0, -4.0]}
      outputs: {var: [0.7, 2.4], accum: [25.0, 25.0]}

- op: ApplyAdagradV2
  group: train
  summary: Take an Adagrad step whose divisor is kept above zero.
  attrs: {T: float}
  inputs:
    var: *var
    accum: *accum
    lr: *lr
    epsilon: &epsilon
      type: T[]
      doc: Added to the root of `accum` so that the divisor is never zero.
    grad: *grad
  options: *options
  variants:
    ApplyAdagradV2: {form: plain}
    ResourceApplyAdagradV2: {form: resource, class: ResourceApplyAdagrad}
    SparseApplyAdagradV2: {form: sparse, class: SparseApplyAdagrad}
    ResourceSparseApplyAdagradV2: {form: resource_sparse}
  kernel: |
    if update_slots:
        accum += grad * grad
    var -= grad * lr / (sqrt(accum) + epsilon)
  examples:
    - inputs: {var: [1.0, 2.0], accum: [16.0, 9.0], lr: 0.6, epsilon: 1.0, grad: [3.0, -4.0]}
      outputs: {var: [0.7, 2.4], accum: [25.0, 25.0]}

- op: ApplyProximalAdagrad
  group: train
  summary: Take an Adagrad step, then shrink towards zero.
  description: >
    Both penalties are scaled by each weight's own rate, `lr / sqrt(accum)`. Start `accum` above
    zero: where it and the gradient are both zero, the weight becomes NaN.
  attrs: {T: float}
  inputs:
    var: *var
    accum: *accum
    lr: *lr
    l1: {type: "T[]", doc: "The strength of the L1 penalty, which sets small weights to zero."}
    l2: {type: "T[]", doc: The strength of the L2 penalty.}
    grad: *grad
  requires: [lr > 0, l1 >= 0, l2 >= 0]
  variants: [resource, sparse, resource_sparse]
  functions:
    soft(x, t): sign(x) * max(abs(x) - t, 0) if l1 > 0 else x
  kernel: |
    accum += grad * grad
    rate = lr * rsqrt(accum)
    var = soft(var - grad * rate, rate * l1) / (1 + l2 * rate)
  examples:
    - inputs: {var: [4.0, 2.25], accum: [16.0, 9.0], lr: 2.5, l1: 1.0, l2: 2.0, grad: [3.0, 4.0]}
      outputs: {var: [1.0, 0.0], accum: [25.0, 25.0]}

- op: ApplyRowwiseAdagrad
  group: train
  summary: Take an Adagrad step with one accumulator for each row.
  description: >
    A row is a run along the last axis, such as one embedding. Sharing its accumulator leaves a
    table with almost no optimizer state. This is the rule of FBGEMM's row-wise Adagrad.
  attrs: {T: float}
  inputs:
    var: {type: "ref T[..., n]", doc: The weights being trained.}
    accum: {type: "ref T[...]", doc: The sum of each row's mean squared gradients so far.}
    lr: *lr
    epsilon: *epsilon
    grad: {type: "T[..., n]", doc: The gradient of the loss with respect to the weights.}
  variants: [resource, sparse, resource_sparse]
  kernel: |
    accum += mean(grad * grad)
    var -= lr / (sqrt(accum) + epsilon) * grad
  examples:
    - inputs:
        var: [[1.0, 2.0], [3.0, 4.0]]
        accum: [0.0, 5.0]
        lr: 0.6
        epsilon: 1.0
        grad: [[1.0, -7.0], [2.0, 2.0]]
      outputs: {var: [[0.9, 2.7], [2.7, 3.7]], accum: [25.0, 9.0]}
