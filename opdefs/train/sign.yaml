- op: ApplyAddSign
  group: train
  summary: Add to the step where the gradient's sign matches its average's, and subtract elsewhere.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    m: &m {type: ref T, doc: The moving average of the gradient. Starts at zero.}
    lr: &lr {type: "T[]", doc: The learning rate.}
    alpha: {type: "T[]", doc: "The gradient's factor before the signs adjust it, usually 1."}
    sign_decay: &sign_decay
      type: T[]
      doc: How much the signs count. The caller usually lowers it from 1 to 0 over training.
    beta: &beta {type: "T[]", doc: The share of `m` that survives each step.}
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
  variants: [resource]
  kernel: |
    m = m * beta + grad * (1 - beta)
    agreement = sign(grad) * sign(m)
    var -= lr * (alpha + sign_decay * agreement) * grad
  examples:
    - inputs:
        var: [1.0, 2.0]
        m: [1.0, 4.0]
        lr: 0.5
        alpha: 1.0
        sign_decay: 0.5
        beta: 0.5
        grad: [2.0, -2.0]
      outputs: {var: [-0.5, 2.5], m: [1.5, 1.0]}

- op: ApplyPowerSign
  group: train
  summary: Multiply the step where the gradient's sign matches its average's, and divide elsewhere.
  attrs: {T: float}
  inputs:
    var: *var
    m: *m
    lr: *lr
    logbase: {type: "T[]", doc: The natural logarithm of the factor by which the step changes.}
    sign_decay: *sign_decay
    beta: *beta
    grad: *grad
  variants: [resource]
  kernel: |
    m = m * beta + grad * (1 - beta)
    agreement = sign(grad) * sign(m)
    var -= lr * exp(logbase * sign_decay * agreement) * grad
  examples:
    - inputs:
        var: [1.0, 2.0]
        m: [1.0, 4.0]
        lr: 0.5
        logbase: 0.6931471805599453
        sign_decay: 1.0
        beta: 0.5
        grad: [2.0, -2.0]
      outputs: {var: [-1.0, 2.5], m: [1.5, 1.0]}
