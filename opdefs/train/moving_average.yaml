- op: ApplyMovingAverage
  group: train
  summary: Move an average part of the way towards a value.
  attrs: {T: float}
  inputs:
    average: {type: ref T, doc: The exponential moving average.}
    value: &value {type: T, doc: The latest value.}
    decay: &decay {type: "T[]", doc: The share of the average that survives each step.}
  kernel: average -= (1 - decay) * (average - value)
  examples:
    - inputs: {average: [4.0, 0.0], value: [8.0, -4.0], decay: 0.75}
      outputs: {average: [5.0, -1.0]}

- op: ApplyDebiasedMovingAverage
  group: train
  summary: Update a moving average that starts at zero, and undo its bias towards zero.
  attrs: {T: float}
  inputs:
    average: {type: ref T, doc: The average without the bias. It is overwritten.}
    biased: &biased {type: ref T, doc: The exponential moving average. Starts at zero.}
    value: *value
    decay: *decay
    step: &step {type: "int64[]", doc: "The number of updates, this one included."}
  requires: [step > 0]
  kernel: |
    biased -= (1 - decay) * (biased - value)
    average = biased / (1 - pow(decay, step))
  examples:
    - inputs: {average: [4.0], biased: [2.0], value: [1.0], decay: 0.5, step: 2}
      outputs: {average: [2.0], biased: [1.5]}

- op: ApplyRampedMovingAverage
  group: train
  summary: Update a moving average without a bias towards zero, while its decay changes.
  description: >
    The total weight of the values so far is the ratio of `biased` to `average`. Where both are
    zero, it is taken to be what a constant decay would give.
  attrs: {T: float}
  inputs:
    average: {type: ref T, doc: The average without the bias. Starts at zero.}
    biased: *biased
    value: *value
    decay: *decay
    step: *step
  requires: [step > 0]
  kernel: |
    weight = 1 - pow(decay, step - 1) if average == 0 else biased / average
    biased -= (1 - decay) * (biased - value)
    average = biased / (weight + (1 - decay) * (1 - weight))
  examples:
    - inputs: {average: [4.0, 0.0], biased: [3.0, 0.0], value: [4.0, 3.0], decay: 0.5, step: 2}
      outputs: {average: [4.0, 2.0], biased: [3.5, 1.5]}

- op: MovingAverageDecay
  group: train
  summary: Lower a moving average's decay while it has had few updates.
  inputs:
    decay: {type: float64, doc: The decay in the long run.}
    num_updates: {type: float64, doc: The number of updates so far.}
  outputs:
    ramped: {type: float64, doc: The decay for this update.}
  kernel: ramped = min(decay, (1 + num_updates) / (10 + num_updates))
  gradient: {decay: none, num_updates: none}
  examples:
    - inputs: {decay: 0.9, num_updates: [0.0, 8.0, 1000.0]}
      outputs: {ramped: [0.1, 0.5, 0.9]}
