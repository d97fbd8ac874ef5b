# Each op has one mistake that a case must find. They share a pack so as to share a compilation.
- op: WrongExample
  summary: The fourth digit of a result is wrong.
  attrs: {T: [float32, float64]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = sigmoid(x)
  examples:
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [0.5, 0.7311]}}
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [0.5, 0.7312]}}
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [[0.5, 0.7311]]}}
    - {inputs: {x: [-70.0]}, outputs: {y: [0.0001]}}

- op: WrongGradient
  summary: A slope is off by one part in a hundred thousand, and on one branch only.
  attrs: {T: [float32, float64]}
  inputs: {x: T, gain: T}
  outputs: {y: T}
  kernel: y = gain * max(x, 0.1 * x)
  gradient: {x: "grad_y * gain * (1 if x > 0 else 0.100001)"}

- op: WrongBodyGradient
  summary: The factor 2 is missing.
  inputs: {x: float64}
  outputs: {y: float64}
  c: for (int64_t i = 0; i < x_size; i++) y[i] = x[i] * x[i];
  gradient: {x: grad_y * x}
  examples: [{inputs: {x: [0.0, 3.0]}, outputs: {y: [0.0, 9.0]}}]

- op: WrongSurrogate
  summary: Even a surrogate has the shape of its input.
  inputs: {x: float64}
  outputs: {y: float64}
  python: wrong_hosts:copy
  gradient: {x: {surrogate: "Sum(grad_y, 0)"}}
  examples: [{inputs: {x: [1.0, 2.0]}, outputs: {y: [1.0, 2.0]}}]

- op: WrongStaticShape
  summary: The shape function guesses where it does not know.
  inputs: {x: float32}
  outputs: {y: {type: float32, shape: "wrong_hosts:guessed_shape"}}
  python: wrong_hosts:copy
  examples: [{inputs: {x: [1.0, 2.0]}, outputs: {y: [1.0, 2.0]}}]

- op: NeverAccepted
  summary: No input meets both conditions.
  inputs: {x: float64, rate: "float64[]"}
  outputs: {y: float64}
  requires: [rate > 1, rate < 0]
  kernel: y = rate * x

- op: NeverSmooth
  summary: No input gives a number.
  inputs: {x: float64}
  outputs: {y: float64}
  kernel: y = sqrt(-1 - x * x)

# These are right. The tests check them against formulas that differ a little.
- op: Exact
  summary: Correctly rounded steps only.
  attrs: {T: [float32, float64]}
  inputs: {a: T, b: T}
  outputs: {y: T}
  kernel: y = (a + b) / 3

- op: Inexact
  summary: Vector math and a sum.
  attrs: {T: [float32, float64]}
  inputs: {x: "T[..., n]"}
  outputs: {y: "T[..., n]"}
  kernel: y = exp(x) / sum(exp(x))

- op: Halve
  summary: Integers, and an update.
  inputs: {value: ref int32, by: int32}
  variants: [sparse]
  kernel: value = value // 2 + by

- op: StraightThrough
  summary: The slope is 0, and the gradient is meant to differ.
  inputs: {x: float64}
  outputs: {y: float64}
  kernel: y = round(x)
  gradient: {x: {surrogate: grad_y if abs(x) <= 1 else 0}}

- op: Unbuilt
  summary: Bindings only.
  inputs: {x: float32}
  outputs: {y: float32}
