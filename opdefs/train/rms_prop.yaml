- op: ApplyRMSProp
  class: ApplyRmsProp
  group: train
  summary: Step against the gradient divided by its recent root mean square, with momentum.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    ms: &ms {type: ref T, doc: The moving average of the squared gradient.}
    mom: &mom {type: ref T, doc: The last step taken. Starts at zero.}
    lr: &lr {type: "T[]", doc: The learning rate.}
    rho: &rho {type: "T[]", doc: The share of a moving average that survives each step.}
    momentum: &momentum {type: "T[]", doc: The share of the last step that is repeated.}
    epsilon: &epsilon {type: "T[]", doc: Added under the root so that the divisor is never zero.}
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
  variants: [resource, sparse, resource_sparse]
  kernel: |
    ms += (grad * grad - ms) * (1 - rho)
    mom = mom * momentum + grad * lr / sqrt(ms + epsilon)
    var -= mom
  examples:
    - inputs:
        var: [1.0, 2.0]
        ms: [2.0, 14.0]
        mom: [1.0, 0.0]
        lr: 0.5
        rho: 0.5
        momentum: 0.5
        epsilon: 1.0
        grad: [2.0, -4.0]
      outputs: {var: [0.0, 2.5], ms: [3.0, 15.0], mom: [1.0, -0.5]}

- op: ApplyCenteredRMSProp
  class: ApplyCenteredRmsProp
  group: train
  summary: Step against the gradient divided by its recent standard deviation, with momentum.
  description: >
    The variance is estimated as `ms - mg * mg`. Below `-epsilon`, it makes the weight NaN.
  attrs: {T: float}
  inputs:
    var: *var
    mg: {type: ref T, doc: The moving average of the gradient. Starts at zero.}
    ms: *ms
    mom: *mom
    lr: *lr
    rho: *rho
    momentum: *momentum
    epsilon: *epsilon
    grad: *grad
  variants: [resource, sparse, resource_sparse]
  # Subtracting first keeps a small epsilon from being rounded away when the variance is zero.
  kernel: |
    ms += (grad * grad - ms) * (1 - rho)
    mg += (grad - mg) * (1 - rho)
    mom = mom * momentum + grad * lr / sqrt((ms - mg * mg) + epsilon)
    var -= mom
  examples:
    - inputs:
        var: [1.0, 2.0]
        mg: [0.0, 2.0]
        ms: [4.0, 16.0]
        mom: [1.0, 0.0]
        lr: 0.5
        rho: 0.5
        momentum: 0.5
        epsilon: 1.0
        grad: [2.0, -4.0]
      outputs: {var: [0.0, 2.5], mg: [1.0, -1.0], ms: [4.0, 16.0], mom: [1.0, -0.5]}
