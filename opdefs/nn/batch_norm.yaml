- op: BatchNorm
  group: nn
  summary: Bring each channel to mean 0 and variance 1 over the batch, then scale and shift it.
  description: >
    This is the form for training. Keep moving averages of its statistics, and give those to
    `BatchNormInference`. A large common offset does not spoil the variance. The squared deviations
    must have a finite sum, which in float32 limits them to about 1e38.
  attrs: {T: float}
  inputs:
    x: &channels {type: "T[..., c]", doc: "The batch, with channels on the last axis."}
    gain: &gain {type: "T[c]", doc: The factor for each channel.}
    bias: &bias {type: "T[c]", doc: The offset for each channel.}
  options:
    epsilon: &epsilon
      {type: float, default: 1e-5, doc: Added to the variance to keep the divisor above zero.}
    unbiased:
      type: bool
      default: false
      doc: >
        Whether the output `variance` divides by one less than the count, as the one that PyTorch
        averages does. It does not change `y`, nor the variance of a single value.
  outputs:
    y: &normalised {type: "T[..., c]", doc: The normalised batch.}
    mean: {type: "T[c]", doc: The mean of each channel. It is NaN for an empty batch.}
    variance: {type: "T[c]", doc: The variance of each channel.}
  requires: [epsilon >= 0]
  kernel: |
    # The first mean is rounded, and `drift` is what it missed.
    rough = stop_gradient(mean(x, ...))
    offset = x - rough
    drift = mean(offset, ...)
    spread = max(mean(offset * offset, ...) - drift * drift, 0)
    y = (offset - drift) * (gain / sqrt(spread + epsilon)) + bias
    mean = rough + drift
    others = amax(arange(...), ...)  # one less than the count
    variance = spread + spread / others if unbiased and others > 0 else spread
  examples:
    - inputs: &batch {x: [[1.0, 50.0], [3.0, 10.0]], gain: [2.0, 1.0], bias: [0.0, 0.5]}
      options: {epsilon: 0.0}
      outputs: {y: [[-2.0, 1.5], [2.0, -0.5]], mean: [2.0, 30.0], variance: [1.0, 400.0]}

- op: BatchNormInference
  group: nn
  summary: Normalise each channel by a given mean and variance, then scale and shift it.
  attrs: {T: float}
  inputs:
    x: *channels
    mean: {type: "T[c]", doc: "The mean of each channel, as averaged in training."}
    variance: {type: "T[c]", doc: "The variance of each channel, likewise."}
    gain: *gain
    bias: *bias
  options: {epsilon: *epsilon}
  outputs: {y: *normalised}
  requires: [epsilon >= 0]
  kernel: y = (x - mean) * (gain / sqrt(variance + epsilon)) + bias
  examples:
    - inputs: {<<: *batch, mean: [2.0, 30.0], variance: [1.0, 400.0]}
      options: {epsilon: 0.0}
      outputs: {y: [[-2.0, 1.5], [2.0, -0.5]]}
