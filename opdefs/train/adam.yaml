- op: ApplyAdam
  group: train
  summary: Step against the mean of recent gradients, divided by their root mean square.
  description: &powers >
    The op keeps no count of steps. The caller advances the powers, which undo the bias of averages
    that start at zero. The sparse forms are lazy: in a row that is not listed, the averages do not
    decay and the weights do not move.
  attrs: {T: float}
  inputs: &adam_inputs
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
  options: &nesterov
    use_nesterov:
      type: bool
      default: false
      doc: Look one step ahead along the updated `m`, as in Nesterov's method.
  variants:
    ApplyAdam: {form: plain}
    ResourceApplyAdam: {form: resource}
    SparseApplyAdam: {form: sparse}
    ResourceSparseApplyAdam: {form: resource_sparse}
    IdleApplyAdam: &idle
      form: resource
      summary: Take the step of a zero gradient, as the rows that a sparse gradient omits do.
      bind: {grad: 0}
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
    ApplyAdamWithAmsgrad: {form: plain}
    ResourceApplyAdamWithAmsgrad: {form: resource}
    SparseApplyAdamWithAmsgrad: {form: sparse}
    ResourceSparseApplyAdamWithAmsgrad: {form: resource_sparse}
    IdleApplyAdamWithAmsgrad: *idle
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
  variants:
    ApplyAdaMax: {form: plain}
    ResourceApplyAdaMax: {form: resource}
    SparseApplyAdaMax: {form: sparse}
    ResourceSparseApplyAdaMax: {form: resource_sparse}
    IdleApplyAdaMax: *idle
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

- op: ApplyAdamW
  group: train
  summary: Shrink the weights, then take an Adam step (decoupled weight decay).
  description: >
    This is the rule of `torch.optim.AdamW`. It adds `epsilon` after undoing the bias of `v`, where
    `ApplyAdam` adds it before, so the two differ even with no decay. The caller advances the
    powers. The sparse forms are lazy: a row that is not listed is left alone, and does not shrink.
  attrs: {T: float}
  inputs:
    var: *var
    m: *m
    v: *v
    beta1_power: *beta1_power
    beta2_power: *beta2_power
    lr: *lr
    beta1: *beta1
    beta2: *beta2
    epsilon: *epsilon
    weight_decay: {type: "T[]", doc: Each step removes `lr` times this share of every weight.}
    grad: *grad
  variants:
    ApplyAdamW: {form: plain}
    ResourceApplyAdamW: {form: resource}
    SparseApplyAdamW: {form: sparse}
    ResourceSparseApplyAdamW: {form: resource_sparse}
    IdleApplyAdamW: *idle
  kernel: |
    var *= 1 - lr * weight_decay
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    var -= lr / (1 - beta1_power) * m / (sqrt(v) * rsqrt(1 - beta2_power) + epsilon)
  examples:
    - inputs: {<<: *first_step, epsilon: 2.0, weight_decay: 0.5}
      outputs: {var: [0.5, 1.875], m: [1.0, -3.0], v: [1.0, 9.0]}

- op: ApplyNadam
  group: train
  summary: Take an Adam step with Nesterov momentum that follows a schedule (Dozat's Nadam).
  description: >
    The op keeps no count of steps: the caller supplies the schedule. The usual momentum for step
    `t`, counting from 1, is `beta1 * (1 - 0.5 * 0.96 ** (0.004 * t))`. The sparse forms are lazy: a
    row that is not listed is left alone.
  attrs: {T: float}
  inputs:
    var: *var
    m: *m
    v: *v
    momentum: {type: "T[]", doc: The schedule's momentum for this step.}
    next_momentum: {type: "T[]", doc: The schedule's momentum for the next step.}
    momentum_product:
      type: T[]
      doc: The product of the momenta of all steps so far, this one included.
    beta2_power: *beta2_power
    lr: *lr
    beta1: *beta1
    beta2: *beta2
    epsilon: *epsilon
    grad: *grad
  variants:
    ApplyNadam: {form: plain}
    ResourceApplyNadam: {form: resource}
    SparseApplyNadam: {form: sparse}
    ResourceSparseApplyNadam: {form: resource_sparse}
    IdleApplyNadam: *idle
  kernel: |
    grad_rate = lr * (1 - momentum) / (1 - momentum_product)
    m_rate = lr * next_momentum / (1 - momentum_product * next_momentum)
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    var -= (grad_rate * grad + m_rate * m) / (sqrt(v) * rsqrt(1 - beta2_power) + epsilon)
  examples:
    - inputs:
        var: [1.0, 2.0]
        m: [0.0, 0.0]
        v: [0.0, 0.0]
        momentum: 0.4
        next_momentum: 0.5
        momentum_product: 0.4
        beta2_power: 0.75
        lr: 0.8
        beta1: 0.5
        beta2: 0.75
        epsilon: 2.0
        grad: [2.0, -6.0]
      outputs: {var: [0.475, 2.7875], m: [1.0, -3.0], v: [1.0, 9.0]}

- op: ApplyYogi
  group: train
  summary: Take an Adam step whose divisor changes by no more than the new gradient allows (Yogi).
  description: *powers
  attrs: {T: float}
  inputs: *adam_inputs
  options: *nesterov
  variants:
    ApplyYogi: {form: plain}
    ResourceApplyYogi: {form: resource}
    SparseApplyYogi: {form: sparse}
    ResourceSparseApplyYogi: {form: resource_sparse}
    IdleApplyYogi: *idle
  kernel: |
    rate = lr * sqrt(1 - beta2_power) / (1 - beta1_power)
    square = grad * grad
    m += (grad - m) * (1 - beta1)
    v += (1 - beta2) * square * sign(square - v)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    var -= direction * rate / (sqrt(v) + epsilon)
  examples:
    - inputs: {<<: *first_step, v: [10.0, 0.0]}
      outputs: {var: [0.875, 2.375], m: [1.0, -3.0], v: [9.0, 9.0]}
