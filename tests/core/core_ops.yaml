# Shapes of op that the update ops lack. All have host bodies, so nothing is compiled.
- op: AddV2
  summary: Add.
  attrs: {T: number}
  inputs: &pair {x: T, y: T}
  outputs: &one {z: T}
  python: numpy:add

- {op: Mul, summary: Multiply., attrs: {T: number}, inputs: *pair, outputs: *one, python: "numpy:multiply"}
- {op: RealDiv, summary: Divide., attrs: {T: float}, inputs: *pair, outputs: *one, python: "numpy:divide"}
- {op: Neg, summary: Negate., attrs: {T: number}, inputs: {x: T}, outputs: *one, python: "numpy:negative"}

- op: Watch
  summary: Copy, and show the input to the running test.
  attrs: {T: [any, string]}
  inputs: {x: T}
  outputs: *one
  python: core_helpers:watch

- op: Count
  summary: The numbers below n.
  inputs: {n: "int32[]"}
  outputs: {z: "int64[n]"}
  python: core_helpers:count

- op: Halves
  summary: Two outputs.
  attrs: {T: float}
  inputs: {x: "T[n]"}
  outputs: {whole: "T[n]", fraction: "T[n]"}
  python: core_helpers:halves

- op: Reverse
  summary: One list in, one list out.
  attrs: {T: number}
  inputs: {xs: list(T)}
  outputs: {ys: list(T)}
  python: core_helpers:reverse

- op: Shift
  summary: Lists beside single tensors.
  attrs: {T: number}
  inputs: {xs: list(T), offset: "T[]"}
  outputs: {ys: list(T), total: "T[]"}
  python: core_helpers:shift

- op: Configured
  summary: Every kind of option.
  options:
    flag: {type: bool, default: true}
    level: {type: int, default: 3}
    rate: {type: float, default: 0.5}
    mode: {type: string, default: sum, choices: [sum, mean]}
    kind: {type: type, default: int32, choices: [int32, int64]}
    extent: {type: shape, default: null}
    axes: {type: list(int), default: [0]}
  python: core_helpers:nothing

- op: Answer
  summary: Whatever the running test makes of the input.
  attrs: {T: [any, string]}
  inputs: {x: "T[n]"}
  outputs: {z: "T[n]"}
  python: core_helpers:answer
