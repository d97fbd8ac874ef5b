- op: Scaled
  summary: Rows with a gain, a weight for each row and a scalar.
  attrs: {T: [float32, bfloat16]}
  inputs: {x: "T[..., n]", gain: "T[n]", weight: "T[...]", rate: "T[]", is_kept: "bool[..., n]"}
  outputs: {y: "T[..., n]", total: "T[...]"}
  kernel: |
    y = x * gain * weight * rate if is_kept else 0
    total = sum(exp(x * rate))

- op: Written
  summary: Gradients written as a formula and with an op.
  attrs: {T: [float32]}
  inputs: {a: T, b: T, c: T}
  outputs: {y: T}
  kernel: y = round(a) * b + c * c
  gradient:
    a: grad_y * b
    c: Mul(grad_y, c)
