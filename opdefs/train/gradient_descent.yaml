- op: ApplyGradientDescent
  group: train
  summary: Step against the gradient.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    alpha: &alpha {type: "T[]", doc: The learning rate.}
    delta: &delta {type: T, doc: The gradient of the loss with respect to the weights.}
  variants: [resource, sparse, resource_sparse]
  kernel: var -= delta * alpha
  examples:
    - inputs: {var: [1.0, 2.0], alpha: 0.5, delta: [1.0, -2.0]}
      outputs: {var: [0.5, 3.0]}

- op: ApplyProximalGradientDescent
  group: train
  summary: Step against the gradient, then shrink towards zero.
  description: >
    This is forward-backward splitting (FOBOS) with L1 and L2 penalties. The L1 penalty sets small
    weights to exactly zero.
  attrs: {T: float}
  inputs:
    var: *var
    alpha: *alpha
    l1:
      type: T[]
      doc: The strength of the L1 penalty. Anything not above zero turns it off.
    l2:
      type: T[]
      doc: The strength of the L2 penalty.
    delta: *delta
  variants:
    ApplyProximalGradientDescent: {form: plain}
    ResourceApplyProximalGradientDescent: {form: resource}
    SparseApplyProximalGradientDescent: {form: sparse, rename: {delta: grad}}
    ResourceSparseApplyProximalGradientDescent: {form: resource_sparse, rename: {delta: grad}}
  functions:
    soft(x, t): sign(x) * max(abs(x) - t, 0) if l1 > 0 else x
  kernel: var = soft(var - delta * alpha, alpha * l1) / (1 + l2 * alpha)
  examples:
    - inputs: {var: [3.0, 0.5, -3.0], alpha: 0.5, l1: 1.0, l2: 2.0, delta: [1.0, 0.5, -1.0]}
      outputs: {var: [1.0, 0.0, -1.0]}
