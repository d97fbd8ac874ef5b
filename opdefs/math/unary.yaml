- op: Neg
  summary: Negate each element.
  <<: &of_numbers
    group: math
    attrs: {T: number}
    inputs:
      x: {type: T, doc: The numbers that the function is applied to.}
  outputs:
    y: {type: T, doc: The negated values. Integers wrap around.}
  kernel: y = -x
  examples:
    - {inputs: {x: [1.5, -2.0]}, outputs: {y: [-1.5, 2.0]}}

- op: Abs
  summary: Take each element's magnitude.
  <<: *of_numbers
  outputs:
    y: {type: T, doc: The magnitudes. The slope at 0 is 0.}
  kernel: y = abs(x)
  examples:
    - {inputs: {x: [-1.5, 2.0]}, outputs: {y: [1.5, 2.0]}}

- op: Sign
  summary: Take each element's sign.
  <<: *of_numbers
  outputs:
    y: {type: T, doc: "-1, 0 or 1, and NaN for NaN."}
  kernel: y = sign(x)
  examples:
    - {inputs: {x: [-2.5, 0.0, 4.0]}, outputs: {y: [-1.0, 0.0, 1.0]}}

- op: Square
  summary: Square each element.
  <<: *of_numbers
  outputs:
    y: {type: T, doc: The squares. Integers wrap around.}
  kernel: y = x * x
  examples:
    - {inputs: {x: [-3.0, 0.5]}, outputs: {y: [9.0, 0.25]}}

- op: Reciprocal
  summary: Divide 1 by each element.
  <<: &of_floats
    group: math
    attrs: {T: float}
    inputs:
      x: {type: T, doc: The floats that the function is applied to.}
  outputs:
    y: {type: T, doc: "The reciprocals: infinite where `x` is zero."}
  kernel: y = 1 / x
  examples:
    - {inputs: {x: [4.0, -0.5]}, outputs: {y: [0.25, -2.0]}}

- op: Sqrt
  summary: Take each element's square root.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The roots: NaN where `x` is negative."}
  kernel: y = sqrt(x)
  examples:
    - {inputs: {x: [9.0, 0.25]}, outputs: {y: [3.0, 0.5]}}

- op: Rsqrt
  summary: Divide 1 by each element's square root.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The reciprocal roots: NaN where `x` is negative."}
  kernel: y = rsqrt(x)
  examples:
    - {inputs: {x: [16.0, 0.25]}, outputs: {y: [0.25, 2.0]}}

- op: Exp
  summary: Raise e to each element.
  <<: *of_floats
  outputs:
    y: {type: T, doc: The powers of e.}
  kernel: y = exp(x)
  examples:
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [1.0, 2.71828183]}}

- op: Expm1
  summary: Compute `exp(x) - 1`, accurately even near zero.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The powers of e, less 1."}
  kernel: y = expm1(x)
  examples:
    - {inputs: {x: [1e-10, 1.0]}, outputs: {y: [1e-10, 1.71828183]}}

- op: Log
  summary: Take each element's natural logarithm.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The logarithms: -inf at 0, and NaN below it."}
  kernel: y = log(x)
  examples:
    - {inputs: {x: [1.0, 2.0]}, outputs: {y: [0.0, 0.693147181]}}

- op: Log1p
  summary: Compute `log(1 + x)`, accurately even near zero.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The logarithms: -inf at -1, and NaN below it."}
  kernel: y = log1p(x)
  examples:
    - {inputs: {x: [1e-10, 1.0]}, outputs: {y: [1e-10, 0.693147181]}}

- op: Tanh
  summary: Take each element's hyperbolic tangent.
  <<: *of_floats
  outputs:
    y: {type: T, doc: Values from -1 to 1.}
  kernel: y = tanh(x)
  examples:
    - {inputs: {x: [0.0, 1.0, -50.0]}, outputs: {y: [0.0, 0.761594156, -1.0]}}

- op: Sigmoid
  summary: Apply the logistic function, `1 / (1 + exp(-x))`.
  <<: *of_floats
  outputs:
    y: {type: T, doc: Values from 0 to 1.}
  kernel: y = sigmoid(x)
  examples:
    - {inputs: {x: [0.0, 1.0, 50.0]}, outputs: {y: [0.5, 0.731058579, 1.0]}}

- op: Erf
  summary: Apply the Gauss error function.
  <<: *of_floats
  outputs:
    y: {type: T, doc: Values from -1 to 1.}
  kernel: y = erf(x)
  examples:
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [0.0, 0.842700793]}}

- op: Sin
  summary: Take the sine of angles in radians.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The sines: NaN where `x` is infinite."}
  kernel: y = sin(x)
  examples:
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [0.0, 0.841470985]}}

- op: Cos
  summary: Take the cosine of angles in radians.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "The cosines: NaN where `x` is infinite."}
  kernel: y = cos(x)
  examples:
    - {inputs: {x: [0.0, 1.0]}, outputs: {y: [1.0, 0.540302306]}}

- op: Floor
  summary: Round each element down.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "Whole numbers, as floats. The gradient is zero."}
  kernel: y = floor(x)
  examples:
    - {inputs: {x: [-1.5, 2.75]}, outputs: {y: [-2.0, 2.0]}}

- op: Ceil
  summary: Round each element up.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "Whole numbers, as floats. The gradient is zero."}
  kernel: y = ceil(x)
  examples:
    - {inputs: {x: [-1.5, 2.25]}, outputs: {y: [-1.0, 3.0]}}

- op: Round
  summary: Round each element to the nearest whole number, and halves to the even one.
  <<: *of_floats
  outputs:
    y: {type: T, doc: "Whole numbers, as floats. The gradient is zero."}
  kernel: y = round(x)
  examples:
    - {inputs: {x: [0.5, 1.5, -2.75]}, outputs: {y: [0.0, 2.0, -3.0]}}
