# Compiled nests, for what their drivers and the generator must agree on.
- op: ApplyPicked
  summary: Rows along a named axis, a fault that depends on the state, and reordered inputs.
  attrs: {T: [float16, float32]}
  inputs: {var: "ref T[r, c]", cursor: "ref int32[r]", grad: "T[r, c]", lr: "T[]"}
  variants:
    ApplyPicked: {}
    SparseApplyPicked: {form: sparse, rename: {grad: rows}, order: [var, indices, lr, rows, cursor]}
  kernel: |
    var -= lr * grad[{c: cursor}] * grad
    cursor += 1

- op: ApplyRowNorm
  summary: A row kernel whose rows are a named axis.
  inputs: {var: "ref float32[r, c]", total: "ref float32[r]", grad: "float32[r, c]"}
  variants: [sparse]
  kernel: |
    total += sum(grad)
    var -= total * grad

- op: ApplyOuter
  summary: No one tensor has all the axes.
  inputs: {var: "ref float32[..., m]", step: "float32[..., n]"}
  variants: [sparse]
  kernel: var = 2 * var + sum(step, n)

- op: Mix
  summary: One output for each position, and one for all.
  attrs: {T: [float16, float32]}
  inputs: {x: "T[..., n]", w: "T[n, m]"}
  outputs: {y: "T[..., m]", twice: "T[n, m]"}
  kernel: y, twice = sum(x * w, n), 2 * w

- op: Decayed
  summary: A written gradient that is no sum over the positions.
  attrs: {T: [float16, float32]}
  inputs: {x: "T[..., n]", w: "T[n, m]"}
  outputs: {y: "T[..., m]"}
  kernel: y = sum(x * w, n)
  gradient: {w: 3 * w}

- op: Project
  summary: A gradient that is one.
  attrs: {T: [float16, float32]}
  inputs: {x: "T[..., n]", w: "T[n, m]", shift: "T[..., m]"}
  outputs: {y: "T[..., m]"}
  kernel: y = sum(x * w, n) + shift
