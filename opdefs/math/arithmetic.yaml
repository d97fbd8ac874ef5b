- op: AddV2
  class: Add
  summary: Add two tensors.
  <<: &binary
    group: math
    attrs: {T: number}
    inputs:
      x: {type: T, doc: The first operand.}
      y: {type: T, doc: The second operand. It broadcasts with `x`.}
  outputs:
    z:
      type: T
      doc: The sums. Integers wrap around.
      value: opwright.opdefs.array.sizes:add
  kernel: z = x + y
  examples:
    - {inputs: {x: [[1, 2], [3, 4]], y: [10, 20]}, outputs: {z: [[11, 22], [13, 24]]}}

- op: Sub
  summary: Subtract `y` from `x`.
  <<: *binary
  outputs:
    z:
      type: T
      doc: The differences. Integers wrap around.
      value: opwright.opdefs.array.sizes:subtract
  kernel: z = x - y
  examples:
    - {inputs: {x: [5.0, 2.0], y: [1.5, 4.0]}, outputs: {z: [3.5, -2.0]}}

- op: Mul
  summary: Multiply two tensors, element by element.
  <<: *binary
  outputs:
    z:
      type: T
      doc: The products. Integers wrap around.
      value: opwright.opdefs.array.sizes:multiply
  kernel: z = x * y
  examples:
    - {inputs: {x: [1.5, -2.0], y: 4.0}, outputs: {z: [6.0, -8.0]}}

- op: RealDiv
  group: math
  summary: Divide floats.
  attrs: {T: float}
  inputs: &division
    x: {type: T, doc: The dividend.}
    y: {type: T, doc: The divisor. It broadcasts with `x`.}
  outputs:
    z: {type: T, doc: "The quotients: infinite or NaN where `y` is zero."}
  kernel: z = x / y
  examples:
    - {inputs: {x: [3.0, -1.0], y: [2.0, 4.0]}, outputs: {z: [1.5, -0.25]}}

- op: DivNoNan
  group: math
  summary: Divide floats, giving zero where the divisor is zero.
  attrs: {T: float}
  inputs: *division
  outputs:
    z: {type: T, doc: "The quotients. Where `y` is zero, they and both gradients are zero."}
  kernel: z = 0 if y == 0 else x / y
  examples:
    - {inputs: {x: [3.0, 1.0, 0.0], y: [2.0, 0.0, 0.0]}, outputs: {z: [1.5, 0.0, 0.0]}}

- op: FloorDiv
  group: math
  summary: Divide and round down, as Python's `//` does.
  description: &by_zero An integer divisor of zero is an error.
  attrs: {T: number}
  inputs: *division
  outputs:
    z:
      type: T
      doc: The quotients, rounded towards minus infinity.
      value: opwright.opdefs.array.sizes:floor_divide
  kernel: z = x // y
  examples:
    - {inputs: {x: [7, -7, 7], y: [2, 2, -2]}, outputs: {z: [3, -4, -4]}}

- op: FloorMod
  group: math
  summary: Take the remainder of a division that rounds down, as Python's `%` does.
  description: *by_zero
  attrs: {T: number}
  inputs: *division
  outputs:
    z:
      type: T
      doc: The remainders, which have the sign of `y`.
      value: opwright.opdefs.array.sizes:floor_mod
  kernel: z = x % y
  examples:
    - {inputs: {x: [7, -7, 7], y: [3, 3, -3]}, outputs: {z: [1, 2, -2]}}

- op: Pow
  group: math
  summary: Raise `x` to the power `y`.
  description: An integer to a negative power is an error.
  attrs: {T: number}
  inputs:
    x: {type: T, doc: The base.}
    y: {type: T, doc: The exponent. It broadcasts with `x`.}
  outputs:
    z: {type: T, doc: "The powers: NaN where `x` is negative and `y` is not whole."}
  kernel: z = x ** y
  examples:
    - {inputs: {x: [2.0, 9.0, 4.0], y: [3.0, 0.5, -1.0]}, outputs: {z: [8.0, 3.0, 0.25]}}

- op: Maximum
  summary: Take the greater of each pair of elements.
  description: &ties Where the two are equal, each gets half of the gradient.
  <<: *binary
  outputs:
    z:
      type: T
      doc: The greater values, or NaN where either is NaN.
      value: opwright.opdefs.array.sizes:maximum
  kernel: z = max(x, y)
  examples:
    - {inputs: {x: [1.0, 5.0], y: [3.0, 2.0]}, outputs: {z: [3.0, 5.0]}}

- op: Minimum
  summary: Take the lesser of each pair of elements.
  description: *ties
  <<: *binary
  outputs:
    z:
      type: T
      doc: The lesser values, or NaN where either is NaN.
      value: opwright.opdefs.array.sizes:minimum
  kernel: z = min(x, y)
  examples:
    - {inputs: {x: [1.0, 5.0], y: [3.0, 2.0]}, outputs: {z: [1.0, 2.0]}}

- op: SquaredDifference
  summary: Square the difference of two tensors.
  description: It broadcasts as subtraction does. The loss is `nn.squared_error`.
  <<: *binary
  outputs:
    z: {type: T, doc: The squared differences.}
  kernel: z = (x - y) ** 2
  examples:
    - {inputs: {x: [1.0, 5.0], y: [3.0, 2.0]}, outputs: {z: [4.0, 9.0]}}

- op: ClipByValue
  summary: Keep each element between two limits.
  description: >
    An element that equals a limit keeps its whole gradient. Where the limits cross, the lower one
    wins.
  attrs: {T: number}
  inputs:
    t: {type: T, doc: The values to clip.}
    clip_value_min: {type: T, doc: The lower limit. It broadcasts with `t`.}
    clip_value_max: {type: T, doc: The upper limit. It broadcasts with `t`.}
  outputs:
    output: {type: T, doc: "The clipped values, or NaN where any input is NaN."}
  # Not clip(), which would share the gradient between an element and a limit that it equals.
  kernel: |
    capped = clip_value_max if t > clip_value_max or isnan(clip_value_max) else t
    output = clip_value_min if capped < clip_value_min or isnan(clip_value_min) else capped
  examples:
    - inputs: {t: [-3.0, 0.5, 7.0], clip_value_min: -1.0, clip_value_max: 2.0}
      outputs: {output: [-1.0, 0.5, 2.0]}
