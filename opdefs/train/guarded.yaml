# TensorFlow's rules, mended where a legal setting makes NaN or loses the weights.
- op: ApplyGuardedFtrl
  group: train
  summary: Take an FTRL-Proximal step that continues from the weights as they are.
  description: >
    From weights of zero and at a constant rate this is `ApplyFtrl`. But `linear` is solved from
    each weight that is not zero, so neither a weight that was trained in another way nor a change
    of rate loses what has been learnt. A weight stays as it is if `lr` is not above zero, or while
    `accum` and `l2` are both zero.
  attrs: {T: float}
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    accum: &squares {type: ref T, doc: The sum of all squared gradients so far.}
    linear:
      type: ref T
      doc: The sum of all gradients so far, corrected for the falling rate. Starts at zero.
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
    lr: &lr {type: "T[]", doc: The learning rate.}
    l1: &l1 {type: "T[]", doc: "The strength of the L1 penalty, which sets weights to zero."}
    l2: &l2 {type: "T[]", doc: The strength of the L2 penalty that damps the solved weights.}
    l2_shrinkage: {type: "T[]", doc: The strength of an L2 penalty that is added to the gradient.}
    lr_power: {type: "T[]", doc: Each weight's rate is `lr` times `accum` to this power.}
  options:
    warm_start: &warm_start
      type: bool
      default: true
      doc: If false, the weights follow from the sums alone, as in TensorFlow.
    multiply_linear_by_lr: {type: bool, default: false, doc: Keep `linear` scaled by `lr`.}
    rounding:
      type: float
      default: 0.0
      doc: >
        The relative error of a stored weight. One that is this close to what `linear` solves for
        continues from that, so small steps add up in a 16-bit weight. Leave it 0 if `lr` changes.
  requires: [l1 >= 0, l2 >= 0, l2_shrinkage >= 0, lr_power <= 0]
  variants: [sparse]
  functions:
    positive(x): &positive (x + abs(x)) * 0.5
    soft(x, t): &soft positive(x - t) - positive(-x - t)
    slowdown(x): sqrt(x) if lr_power == -0.5 else pow(x, -lr_power)
  # `pull` is the part of `linear` that the weight does not account for. Moving the weight by a
  # difference keeps its bits under a zero gradient. `positive` and `bounded` stand for `max` and
  # `clip`, with which gcc does not vectorise these loops. `sign` keeps rows of one free of jumps.
  kernel: |
    unit = lr if multiply_linear_by_lr else 1
    limit = l1 * unit
    per_rate, damping = 0 if lr <= 1e-20 else unit / lr, 0 if lr <= 1e-20 else 2 * l2 * unit
    push = (grad + 2 * l2_shrinkage * var) * unit
    before = slowdown(accum)
    accum += grad * grad
    after = slowdown(accum)
    scale = after * per_rate + damping
    if warm_start:
        w = var
        if rounding > 0:
            exact = soft(-linear, limit) / (before * per_rate + damping)
            w = exact if abs(exact - var) <= rounding * abs(var) else var
        bounded = linear if abs(linear) <= limit else limit * sign(linear)
        pull = bounded if var == 0 else -limit * sign(var)
        linear = pull + push - w * scale
        rate = 1 / scale
        above, below = w - (pull + limit + push) * rate, w - (pull - limit + push) * rate
        solved = positive(above) - positive(-below)
    else:
        linear += (push - (after - before) * per_rate * var) * (per_rate != 0)
        solved = soft(-linear, limit) / scale
    var = var if scale == 0 else solved
  examples:
    - inputs: &ftrl
        var: [1.0, 1.0, 0.0]
        accum: [16.0, 9.0, 9.0]
        linear: [0.0, 0.0, 0.5]
        grad: [3.0, 0.0, 4.0]
        lr: 0.5
        l1: 1.0
        l2: 0.0
        l2_shrinkage: 0.0
        lr_power: -0.5
      outputs: {var: [0.7, 1.0, -0.35], accum: [25.0, 9.0, 25.0], linear: [-8.0, -7.0, 4.5]}
    - inputs: {<<: *ftrl, lr: 0.0}
      outputs: {var: [1.0, 1.0, 0.0], accum: [25.0, 9.0, 25.0]}

- op: ApplyGuardedAdagradDA
  class: ApplyGuardedAdagradDa
  group: train
  summary: Take a step of Adagrad dual averaging that continues from the weights as they are.
  description: >
    From weights of zero and at a constant rate this is `ApplyAdagradDA`. But the part of a weight
    that the sums do not account for is kept, and the penalties leave it alone. A weight stays as
    it is if `lr` is not above zero.
  attrs: {T: float}
  inputs:
    var: *var
    gradient_accumulator: {type: ref T, doc: The sum of all gradients so far. Starts at zero.}
    gradient_squared_accumulator: *squares
    grad: *grad
    lr: *lr
    l1: *l1
    l2: *l2
    global_step:
      type: int64[]
      doc: The number of steps taken, this one included. Both penalties grow with it.
  options:
    warm_start: *warm_start
    constant_rate:
      type: bool
      default: false
      doc: >
        A promise that `lr` never changes. Then a weight that the sums gave at any earlier step is
        recognised, and takes the penalties of the steps that it has missed.
    rounding: {type: float, default: 0.0, doc: "The relative error of a stored weight, if it is 16-bit."}
  requires: [l1 >= 0, l2 >= 0]
  variants: [sparse]
  functions:
    positive(x): *positive
    soft(x, t): *soft
    solved(t): >
      lr * soft(-gradient_accumulator, t * l1)
      / (l2 * (t * lr) + sqrt(gradient_squared_accumulator) + 1e-19)
  # The 1e-6 covers the rounding of float32 arithmetic.
  kernel: |
    latest, earliest = solved(global_step - 1), solved(0)
    gap = abs(var - (latest + earliest) * 0.5) - abs(latest - earliest) * 0.5
    is_own = gap <= abs(var) * (rounding + 1e-6) if constant_rate else False
    kept = (0 if is_own else var - latest) if warm_start else 0
    gradient_accumulator += grad
    gradient_squared_accumulator += grad * grad
    if not lr <= 0:
        var = kept + solved(global_step)
  examples:
    - inputs:
        var: [7.0, -0.25]
        gradient_accumulator: [0.0, 2.0]
        gradient_squared_accumulator: [16.0, 16.0]
        grad: [3.0, 3.0]
        lr: 0.5
        l1: 0.0
        l2: 0.0
        global_step: 2
      outputs:
        var: [6.7, -0.5]
        gradient_accumulator: [3.0, 5.0]
        gradient_squared_accumulator: [25.0, 25.0]

- op: ApplyGuardedCenteredRMSProp
  class: ApplyGuardedCenteredRmsProp
  group: train
  summary: Take a centered RMSProp step whose variance cannot be rounded to below zero.
  attrs: {T: float}
  inputs:
    var: *var
    mg: {type: ref T, doc: The moving average of the gradient. Starts at zero.}
    ms: {type: ref T, doc: The moving average of the squared gradient.}
    mom: {type: ref T, doc: The last step taken. Starts at zero.}
    lr: *lr
    rho: {type: "T[]", doc: The share of a moving average that survives each step.}
    momentum: {type: "T[]", doc: The share of the last step that is repeated.}
    epsilon: {type: "T[]", doc: Added under the root so that the divisor is never zero.}
    grad: *grad
  variants: [sparse]
  kernel: |
    ms += (grad * grad - ms) * (1 - rho)
    mg += (grad - mg) * (1 - rho)
    mom = mom * momentum + grad * lr / sqrt(max(ms - mg * mg, 0) + epsilon)
    var -= mom
  examples:
    - inputs:
        var: [1.0, 2.0]
        mg: [0.0, 4.0]
        ms: [4.0, 8.0]
        mom: [1.0, 0.0]
        lr: 0.5
        rho: 0.5
        momentum: 0.5
        epsilon: 1.0
        grad: [2.0, 4.0]
      outputs: {var: [0.0, 0.0], mg: [1.0, 4.0], ms: [4.0, 12.0], mom: [1.0, 2.0]}
