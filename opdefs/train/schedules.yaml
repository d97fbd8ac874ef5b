- op: ExponentialDecay
  group: train
  summary: Multiply a value by `decay_rate` once in every `decay_steps` steps.
  attrs:
    <<: &types {T: [float32, float64], Tstep: index}
    decay_rate: {type: float, doc: The factor for `decay_steps` steps.}
    decay_steps: {type: int, doc: The number of steps in which the value falls by that factor.}
  inputs: &inputs
    value: {type: T, doc: "The value before the schedule, usually a learning rate."}
    step: {type: Tstep, doc: The number of steps taken so far.}
  options:
    staircase: {type: bool, default: false, doc: Fall in jumps rather than smoothly.}
    start_step: &start_step
      type: int
      default: 0
      doc: The step from which the schedule counts. Before it, the value is left alone.
  outputs: &outputs
    scheduled: {type: T, doc: The value for this step.}
  requires: [decay_rate > 0, decay_steps > 0]
  kernel: |
    s = max(step - start_step, 0)
    periods = cast(s // decay_steps, T) if staircase else cast(s, T) / decay_steps
    scheduled = value * pow(decay_rate, periods)
  examples:
    - inputs: {value: 8.0, step: [0, 10, 30]}
      options: {decay_rate: 0.5, decay_steps: 10}
      outputs: {scheduled: [8.0, 4.0, 1.0]}
    - inputs: {value: 8.0, step: [0, 14, 15]}
      options: {decay_rate: 0.5, decay_steps: 10, staircase: true, start_step: 5}
      outputs: {scheduled: [8.0, 8.0, 4.0]}

- op: CosineDecay
  group: train
  summary: Lower a value along half a wave of a cosine, and then hold it.
  attrs:
    <<: *types
    cycle_steps: {type: int, doc: The number of steps from the top to the bottom.}
  inputs: *inputs
  options:
    alpha: {type: float, default: 0.0, doc: The share of the value that is left at the bottom.}
    start_step: *start_step
  outputs: *outputs
  requires: [cycle_steps > 0]
  kernel: |
    progress = cast(clip(step - start_step, 0, cycle_steps), T) / cycle_steps
    scheduled = value * (1 - (1 - alpha) * (1 - cos(pi * progress)) / 2)
  examples:
    - inputs: {value: 8.0, step: [0, 5, 10, 20]}
      options: {cycle_steps: 10, alpha: 0.25}
      outputs: {scheduled: [8.0, 5.0, 2.0, 2.0]}

- op: CycleLinear10xDecay
  group: train
  summary: Move a value to and fro between 0.3 and 3.3 times itself.
  attrs:
    <<: *types
    cycle_steps: {type: int, doc: The number of steps from the bottom to the top.}
  inputs: *inputs
  options: {start_step: *start_step}
  outputs: *outputs
  requires: [cycle_steps > 0]
  kernel: |
    s = step - start_step
    from_top = cast(abs(s % (2 * cycle_steps) - cycle_steps), T) / cycle_steps
    scheduled = value if s < 0 else value * 3 * (1.1 - from_top)
  examples:
    - inputs: {value: 10.0, step: [0, 5, 10, 20]}
      options: {cycle_steps: 10}
      outputs: {scheduled: [3.0, 18.0, 33.0, 3.0]}

- op: RsqrtDecay
  group: train
  summary: Divide a value by the root of the step number.
  attrs: *types
  inputs: *inputs
  options:
    decay_factor: {type: float, default: 500.0, doc: A constant factor.}
    decay_threshold: {type: float, default: 1.0, doc: The least value under the root.}
    decay_steps: {type: int, default: 1, doc: The unit in which steps are counted.}
    start_step: *start_step
  outputs: *outputs
  requires: [decay_threshold > 0, decay_steps > 0]
  kernel: |
    s = step - start_step
    periods = max(cast(s, T) / decay_steps, decay_threshold)
    scheduled = value if s < 0 else value * decay_factor / sqrt(periods)
  examples:
    - inputs: {value: 2.0, step: [0, 4, 100]}
      outputs: {scheduled: [1000.0, 500.0, 100.0]}

- op: WarmUpLinear
  group: train
  summary: Raise a value in a straight line until it has its full size.
  attrs: &warm_up
    <<: *types
    warm_up_steps: {type: int, doc: The step from which the value is left alone.}
  inputs: *inputs
  options:
    warm_up_offset: {type: float, default: 0.35, doc: The factor at step 0.}
  outputs: *outputs
  requires: [warm_up_steps >= 0]
  kernel: |
    factor = warm_up_offset + (1 - warm_up_offset) * cast(step, T) / max(warm_up_steps, 1)
    scheduled = value * factor if step < warm_up_steps else value
  examples:
    - inputs: {value: 8.0, step: [0, 5, 10, 20]}
      options: {warm_up_steps: 10, warm_up_offset: 0.5}
      outputs: {scheduled: [4.0, 6.0, 8.0, 8.0]}

- op: WarmUpExponential
  group: train
  summary: Raise a value by a constant ratio until it has its full size.
  attrs: *warm_up
  inputs: *inputs
  options:
    warm_up_factor: {type: float, default: 0.01, doc: The factor at step 0.}
  outputs: *outputs
  requires: [warm_up_steps >= 0, warm_up_factor > 0]
  kernel: |
    remaining = cast(max(warm_up_steps - step, 0), T) / max(warm_up_steps, 1)
    scheduled = value * pow(warm_up_factor, remaining)
  examples:
    - inputs: {value: 100.0, step: [0, 5, 10, 20]}
      options: {warm_up_steps: 10}
      outputs: {scheduled: [1.0, 10.0, 100.0, 100.0]}

- op: NadamSchedule
  group: train
  summary: Give the momenta that `ApplyNadam` takes.
  inputs:
    step: {type: int64, doc: "The number of this step, which counts from 1."}
    beta1: {type: float64, doc: The momentum that the schedule approaches.}
    earlier_product: {type: float64, doc: The product of the momenta of all earlier steps.}
  outputs:
    momentum: {type: float64, doc: The momentum for this step.}
    next_momentum: {type: float64, doc: The momentum for the next step.}
    momentum_product: {type: float64, doc: The product with this step included.}
  functions:
    momentum_at(t): beta1 * (1 - 0.5 * pow(0.96, 0.004 * t))
  kernel: |
    momentum = momentum_at(cast(step, float64))
    next_momentum = momentum_at(cast(step, float64) + 1)
    momentum_product = earlier_product * momentum
  gradient: {beta1: none, earlier_product: none}
  examples:
    - inputs: {step: 250, beta1: 0.5, earlier_product: 0.1}
      outputs: {momentum: 0.26, next_momentum: 0.2600391859, momentum_product: 0.026}

- op: AdafactorSchedule
  group: train
  summary: Give Adafactor's default learning rate and decay rate.
  attrs: {Tstep: index}
  inputs:
    step: {type: Tstep, doc: The number of steps taken so far.}
  options:
    multiply_by_parameter_scale:
      type: bool
      default: true
      doc: Whether the rate is relative to the size of the weights. If not, it is 20 times lower.
  outputs:
    lr: {type: float64, doc: The learning rate.}
    decay_rate: {type: float64, doc: The share of the second moments that survives this step.}
  kernel: |
    number = cast(step, float64) + 1
    lr = min(rsqrt(number), 0.01) * (1 if multiply_by_parameter_scale else 0.05)
    decay_rate = 1 - pow(number, -0.8)
  examples:
    - inputs: {step: [0, 31, 99999]}
      outputs: {lr: [0.01, 0.01, 0.00316227766], decay_rate: [0.0, 0.9375, 0.9999]}
