- op: BiasAdd
  group: nn
  summary: Add a vector to every row.
  attrs: {T: number}
  inputs:
    value: {type: "T[..., n]", doc: "The rows, with channels on the last axis."}
    bias: &bias {type: "T[n]", doc: The offset for each column.}
  outputs:
    output: {type: "T[..., n]", doc: The shifted rows.}
  kernel: output = value + bias
  examples:
    - inputs: {value: [[1.0, 2.0], [3.0, 4.0]], bias: [10.0, 20.0]}
      outputs: {output: [[11.0, 22.0], [13.0, 24.0]]}

- op: LayerNorm
  group: nn
  summary: Bring each row to mean 0 and variance 1, then scale and shift its columns.
  description: >
    The variance is taken about the mean in a second pass, so a large common offset does not spoil
    it. It divides by `n`, not `n - 1`. The squared deviations must have a finite sum, which in
    float32 limits them to about 1e38.
  attrs: {T: float}
  inputs:
    x: &rows {type: "T[..., n]", doc: The rows to normalise.}
    gain: &gain {type: "T[n]", doc: The factor for each column.}
    bias: *bias
  options:
    epsilon:
      type: float
      default: 1e-5
      doc: Added to the variance to keep the divisor above zero.
  outputs: &normalised
    y: {type: "T[..., n]", doc: The normalised rows.}
  requires: [epsilon >= 0]
  kernel: |
    centred = x - mean(x)
    scale = rsqrt(mean(centred * centred) + epsilon)
    unit = centred * scale
    y = unit * gain + bias
  # The chain rule would cube `scale`, which underflows long before the variance overflows.
  gradient:
    x: scale * (grad_y * gain - mean(grad_y * gain) - unit * mean(grad_y * gain * unit))
  examples:
    - inputs: {x: [[1.0, 3.0], [50.0, 10.0]], gain: [2.0, 1.0], bias: [0.0, 0.5]}
      options: {epsilon: 0.0}
      outputs: {y: [[-2.0, 1.5], [2.0, -0.5]]}

- op: RmsNorm
  group: nn
  summary: Divide each row by its root mean square, then scale its columns.
  description: The squares must have a finite sum, which in float32 limits them to about 1e38.
  attrs: {T: float}
  inputs: {x: *rows, gain: *gain}
  options:
    epsilon:
      type: float
      default: 1e-6
      doc: Added to the mean square to keep the divisor above zero.
  outputs: *normalised
  requires: [epsilon >= 0]
  kernel: |
    scale = rsqrt(mean(x * x) + epsilon)
    unit = x * scale
    y = unit * gain
  # As for LayerNorm.
  gradient:
    x: scale * (grad_y * gain - unit * mean(grad_y * gain * unit))
  examples:
    - inputs: {x: [[1.0, -7.0]], gain: [10.0, 1.0]}
      options: {epsilon: 0.0}
      outputs: {y: [[2.0, -1.4]]}
