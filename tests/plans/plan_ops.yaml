- op: Note
  summary: Pass a tensor on, and keep it in a list.
  attrs: {T: any}
  inputs:
    x: {type: T, doc: Any tensor.}
  outputs:
    y: {type: T, doc: The same values., shape: "plan_helpers:note_shape"}
  python: plan_helpers:note

- op: ScaledSplit
  summary: Scale a tensor, and split it by sign.
  attrs: {T: [float16, float32]}
  inputs:
    x: {type: T, doc: Any tensor.}
    scale: {type: "T[]", doc: A positive factor.}
  outputs:
    above: {type: T, doc: The part above zero.}
    below: {type: T, doc: The part below zero.}
  requires: [scale > 0]
  kernel: |
    above = max(x * scale, 0)
    below = min(x * scale, 0)

- op: Share
  summary: Divide a vector by its length.
  inputs:
    x: {type: "float32[n]", doc: Any vector.}
  outputs:
    y: {type: "float32[n]", doc: The quotients.}
  kernel: y = x / n

- op: Differences
  summary: Subtract from each element the one before it.
  inputs:
    x: {type: "float32[n]", doc: Any vector.}
  dims: {m: n - 1}
  outputs:
    y: {type: "float32[m]", doc: The differences.}
  c: for (int64_t i = 0; i < m; i++) y[i] = x[i + 1] - x[i];

- op: Power
  summary: Raise floats to a power.
  inputs:
    x: {type: float32, doc: The bases.}
    exponent: {type: float32, doc: The exponents.}
  outputs:
    y: {type: float32, doc: The powers.}
  kernel: y = x ** exponent

- op: Threes
  summary: Give a 3 for each element.
  inputs:
    x: {type: float32, doc: Any tensor.}
  outputs:
    y: {type: float32, doc: Threes.}
  kernel: y = 3

- op: Head
  summary: Take the first elements of a vector.
  attrs: {rule: {type: int}}
  inputs:
    x: {type: "float32[n]", doc: Any vector.}
  outputs:
    y: {type: float32, doc: As many as the rule gives., shape: "plan_helpers:head_shape"}
  c: for (int64_t i = 0; i < y_size; i++) y[i] = x[i];
