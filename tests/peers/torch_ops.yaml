- op: Mish
  summary: Has the name of a built-in op, and other math.
  attrs: {T: float}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = 2 * x * tanh(softplus(x))

- op: ScaledMoments
  summary: Several outputs, a row reduction, a scalar input and options.
  attrs: {T: float}
  inputs: {x: "T[..., n]", gain: "T[n]", scale: "T[]"}
  options:
    lambda: {type: float, default: 0.5}
    mode: {type: string, default: plain, choices: [plain, squared]}
  outputs: {y: "T[..., n]", total: "T[...]"}
  kernel: |
    y = x * gain * scale + lambda_
    total = sum(y * y if mode == "squared" else y)

- op: Doubled
  summary: Has no gradient.
  inputs: {x: float32}
  outputs: {y: float32}
  c: for (int64_t i = 0; i < x_size; i++) y[i] = 2 * x[i];

- op: ApplyAveraged
  summary: Keeps float32 state, whatever the weights are.
  attrs: {T: float}
  inputs:
    var: ref T
    m: ref float32
    grad: T
    learning_rate: T[]
    beta: T[]
    beta_power: T[]
  variants: [sparse]
  kernel: |
    m = cast(beta * m + (1 - beta) * grad, float32)
    var -= learning_rate * cast(m, T) / (1 - beta_power)
