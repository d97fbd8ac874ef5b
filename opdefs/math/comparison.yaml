- op: Less
  summary: Test where `x` is less than `y`.
  <<: &comparison
    group: math
    attrs: {T: number}
    inputs:
      x: {type: T, doc: The left side.}
      y: {type: T, doc: The right side. It broadcasts with `x`.}
    outputs:
      z: {type: bool, doc: "The answers: false where either side is NaN."}
  kernel: z = x < y
  examples:
    - {inputs: {x: [1, 2, 3], y: 2}, outputs: {z: [true, false, false]}}

- op: LessEqual
  summary: Test where `x` is at most `y`.
  <<: *comparison
  kernel: z = x <= y
  examples:
    - {inputs: {x: [1, 2, 3], y: 2}, outputs: {z: [true, true, false]}}

- op: Greater
  summary: Test where `x` is greater than `y`.
  <<: *comparison
  kernel: z = x > y
  examples:
    - {inputs: {x: [1, 2, 3], y: 2}, outputs: {z: [false, false, true]}}

- op: GreaterEqual
  summary: Test where `x` is at least `y`.
  <<: *comparison
  kernel: z = x >= y
  examples:
    - {inputs: {x: [1, 2, 3], y: 2}, outputs: {z: [false, true, true]}}

- op: Equal
  summary: Test where `x` equals `y`.
  <<: *comparison
  attrs: {T: any}
  kernel: z = x == y
  examples:
    - {inputs: {x: [1, 2, 3], y: 2}, outputs: {z: [false, true, false]}}

- op: NotEqual
  summary: Test where `x` differs from `y`.
  <<: *comparison
  attrs: {T: any}
  outputs:
    z: {type: bool, doc: "The answers: true where either side is NaN."}
  kernel: z = x != y
  examples:
    - {inputs: {x: [1, 2, 3], y: 2}, outputs: {z: [true, false, true]}}

- op: IsNan
  summary: Test where `x` is NaN.
  <<: &predicate
    group: math
    attrs: {T: float}
    inputs:
      x: {type: T, doc: The values to test.}
    outputs:
      y: {type: bool, doc: The answers.}
  kernel: y = isnan(x)
  examples:
    - {inputs: {x: [1.0, -inf, nan]}, outputs: {y: [false, false, true]}}

- op: IsInf
  summary: Test where `x` is infinite.
  <<: *predicate
  kernel: y = abs(x) == inf
  examples:
    - {inputs: {x: [1.0, -inf, nan]}, outputs: {y: [false, true, false]}}

- op: IsFinite
  summary: Test where `x` is neither infinite nor NaN.
  <<: *predicate
  kernel: y = isfinite(x)
  examples:
    - {inputs: {x: [1.0, -inf, nan]}, outputs: {y: [true, false, false]}}
