- op: ApplyAdam
  group: train
  summary: Step against the mean of recent gradients, divided by their root mean square.
  description: &powers >
    The op keeps no count of steps. The caller advances the powers, which undo the bias of averages
    that start at zero.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    m: &m {type: ref T, doc: The moving average of the gradient. Starts at zero.}
    v: &v {type: ref T, doc: The moving average of the squared gradient. Starts at zero.}
    beta1_power: &beta1_power
      type: T[]
      doc: The value of `beta1` raised to the step number, which counts from 1.
    beta2_power: &beta2_power
      type: T[]
      doc: The value of `beta2` raised to the step number, which counts from 1.
    lr: &lr {type: "T[]", doc: The learning rate.}
    beta1: &beta1 {type: "T[]", doc: The share of `m` that survives each step.}
    beta2: &beta2 {type: "T[]", doc: The share of `v` that survives each step.}
    epsilon: &epsilon {type: "T[]", doc: Added to the divisor so that it is never zero.}
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
  options:
    use_nesterov:
      type: bool
      default: false
      doc: Look one step ahead along the updated `m`, as in Nesterov's method.
  variants: [resource]
  kernel: |
    rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    var -= direction * rate / (sqrt(v) + epsilon)
  examples:
    - inputs: &first_step
        var: [1.0, 2.0]
        m: [0.0, 0.0]
        v: [0.0, 0.0]
        beta1_power: 0.5
        beta2_power: 0.75
        lr: 0.5
        beta1: 0.5
        beta2: 0.75
        epsilon: 1.0
        grad: [2.0, -6.0]
      outputs: {var: [0.75, 2.375], m: [1.0, -3.0], v: [1.0, 9.0]}

- op: ApplyAdamWithAmsgrad
  group: train
  summary: Take an Adam step whose divisor never falls (AMSGrad).
  description: *powers
  attrs: {T: float}
  inputs:
    var: *var
    m: *m
    v: *v
    vhat: {type: ref T, doc: The largest value that `v` has had. Starts at zero.}
    beta1_power: *beta1_power
    beta2_power: *beta2_power
    lr: *lr
    beta1: *beta1
    beta2: *beta2
    epsilon: *epsilon
    grad: *grad
  variants:
    ResourceApplyAdamWithAmsgrad: {form: resource}
  kernel: |
    rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    vhat = max(vhat, v)
    var -= m * rate / (sqrt(vhat) + epsilon)
  examples:
    - inputs: {<<: *first_step, vhat: [9.0, 0.0]}
      outputs: {var: [0.875, 2.375], m: [1.0, -3.0], v: [1.0, 9.0], vhat: [9.0, 9.0]}

- op: ApplyAdaMax
  group: train
  summary: Step against the mean of recent gradients, divided by their decaying peak.
  description: >
    The op keeps no count of steps. The caller advances `beta1_power`, which undoes the bias of an
    average that starts at zero.
  attrs: {T: float}
  inputs:
    var: *var
    m: *m
    v: {type: ref T, doc: The decaying peak of the gradient's magnitude. Starts at zero.}
    beta1_power: *beta1_power
    lr: *lr
    beta1: *beta1
    beta2: *beta2
    epsilon: *epsilon
    grad: *grad
  variants: [resource]
  kernel: |
    m += (grad - m) * (1 - beta1)
    v = max(beta2 * v, abs(grad))
    var -= lr / (1 - beta1_power) * (m / (v + epsilon))
  examples:
    - inputs:
        var: [1.0, 2.0]
        m: [0.0, 0.0]
        v: [4.0, 4.0]
        beta1_power: 0.5
        lr: 0.5
        beta1: 0.5
        beta2: 0.75
        epsilon: 1.0
        grad: [2.0, -7.0]
      outputs: {var: [0.75, 2.4375], m: [1.0, -3.5], v: [3.0, 7.0]}
