- op: ApplyAdafactor
  group: train
  summary: Step against the gradient divided by a factored estimate of its root mean square.
  description: >
    This is Shazeer and Stern's Adafactor. For a matrix it keeps the mean squared gradient of each
    row and of each column, and takes their normalised product as that of each element. Higher ranks
    are stacks of matrices. The arithmetic is float64.
  attrs: &types {T: float, Tstate: [float32, float64]}
  inputs:
    var: &matrices {type: "ref T[..., r, c]", doc: The weights being trained.}
    vr: &vr {type: "ref Tstate[..., r]", doc: The rows' moments.}
    vc: &vc {type: "ref Tstate[..., c]", doc: The columns' moments.}
    grad: &grad {type: T, doc: The gradient of the loss with respect to the weights.}
    lr: &lr {type: "float64[]", doc: The learning rate.}
    decay_rate: &decay_rate {type: "float64[]", doc: The share of the moments that survives.}
    clipping_threshold: &clipping_threshold
      type: float64[]
      doc: The largest root mean square of the step, before the rate scales it.
    epsilon1: &epsilon1 {type: "float64[]", doc: Added to each squared gradient.}
    epsilon2: &epsilon2
      type: float64[]
      doc: The least root mean square that the weights count as having.
  options: &options
    multiply_by_parameter_scale:
      type: bool
      default: true
      doc: Multiply `lr` by the root mean square of the weights.
  requires: &in_range [0 <= decay_rate <= 1, clipping_threshold > 0, epsilon1 >= 0]
  functions: &factored_functions
    <<: &functions
      wide(x): cast(x, float64)
      mix(average, latest, decay): decay * average + (1 - decay) * latest
      rate(step): >-
        lr / max(1, root_mean_square(step) / clipping_threshold)
        * (max(epsilon2, root_mean_square(wide(var))) if multiply_by_parameter_scale else 1)
    root_mean_square(x): sqrt(mean(x * x, ..., r, c))
    moments(average, axis): mix(average, mean(wide(grad) ** 2, axis) + epsilon1, decay_rate)
    normalised(rows, columns): grad * (sqrt(mean(rows, r) / rows) * (1 / sqrt(columns)))
  kernel: |
    rows, columns = moments(vr, c), moments(vc, r)
    step = normalised(rows, columns)
    var -= rate(step) * step
    if r > 0 and c > 0:
        vr, vc = rows, columns
  examples:
    - inputs: &factored
        var: [[2.0, 2.0], [-2.0, 2.0]]
        vr: [0.0, 0.0]
        vc: [0.0, 0.0]
        grad: [[1.0, -3.0], [2.0, 6.0]]
        <<: &settings
          {lr: 0.25, decay_rate: 0.0, clipping_threshold: 1.0, epsilon1: 0.0, epsilon2: 0.001}
      outputs: {var: [[1.5, 2.5], [-2.5, 1.5]], vr: [5.0, 20.0], vc: [2.5, 22.5]}

- op: ApplyAdafactorWithMomentum
  group: train
  summary: Move by the average of recent Adafactor steps.
  attrs: *types
  inputs:
    var: *matrices
    vr: *vr
    vc: *vc
    m: &m {type: ref Tstate, doc: The moving average of the steps. Starts at zero.}
    grad: *grad
    lr: *lr
    decay_rate: *decay_rate
    clipping_threshold: *clipping_threshold
    epsilon1: *epsilon1
    epsilon2: *epsilon2
    beta1: &beta1 {type: "float64[]", doc: The share of `m` that survives each step.}
  options: *options
  requires: *in_range
  functions: *factored_functions
  kernel: |
    rows, columns = moments(vr, c), moments(vc, r)
    step = normalised(rows, columns)
    move = mix(m, rate(step) * step, beta1)
    var, m = var - move, move
    if r > 0 and c > 0:
        vr, vc = rows, columns
  examples:
    - inputs: {<<: *factored, m: [[0.0, 0.0], [0.0, 1.0]], beta1: 0.5}
      outputs: {var: [[1.75, 2.25], [-2.25, 1.25]], m: [[0.25, -0.25], [0.25, 0.75]]}

- op: ApplyUnfactoredAdafactor
  group: train
  summary: Take an Adafactor step that keeps a moment for each element.
  attrs: *types
  inputs:
    var: &var {type: ref T, doc: The weights being trained.}
    v: &v {type: ref Tstate, doc: The moving average of the squared gradient.}
    grad: *grad
    lr: *lr
    decay_rate: *decay_rate
    clipping_threshold: *clipping_threshold
    epsilon1: *epsilon1
    epsilon2: *epsilon2
  options: *options
  requires: *in_range
  functions: &unfactored_functions
    <<: *functions
    root_mean_square(x): sqrt(mean(x * x, ...))
  kernel: |
    v = mix(v, wide(grad) ** 2 + epsilon1, decay_rate)
    step = grad / sqrt(wide(v))
    var -= rate(step) * step
  examples:
    - inputs: &unfactored {var: [2.0, -2.0], v: [0.0, 0.0], grad: [1.0, -3.0], <<: *settings}
      outputs: {var: [1.5, -1.5], v: [1.0, 9.0]}

- op: ApplyUnfactoredAdafactorWithMomentum
  group: train
  summary: Move by the average of recent Adafactor steps, with a moment for each element.
  attrs: *types
  inputs:
    var: *var
    v: *v
    m: *m
    grad: *grad
    lr: *lr
    decay_rate: *decay_rate
    clipping_threshold: *clipping_threshold
    epsilon1: *epsilon1
    epsilon2: *epsilon2
    beta1: *beta1
  options: *options
  requires: *in_range
  functions: *unfactored_functions
  kernel: |
    v = mix(v, wide(grad) ** 2 + epsilon1, decay_rate)
    step = grad / sqrt(wide(v))
    move = mix(m, rate(step) * step, beta1)
    var, m = var - move, move
  examples:
    - inputs: {<<: *unfactored, m: [0.0, 1.0], beta1: 0.5}
      outputs: {var: [1.75, -2.25], m: [0.25, 0.25]}
