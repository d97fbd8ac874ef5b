- op: Blend
  summary: A map of three inputs, one a scalar and one along the rows.
  attrs: {T: float}
  inputs: {x: T, shift: "T[d]", scale: "T[]"}
  outputs: {y: T, total: "T[...]"}
  kernel: |
    y = tanh(x * scale + shift)
    total = sum(y * y)
- op: Frozen
  summary: A product, one of whose factors gets no gradient.
  attrs: {T: float}
  inputs: {x: T, factor: T}
  outputs: {y: T}
  kernel: y = x * x * factor
  gradient: {factor: none}
- op: LogGamma
  summary: Its slope is digamma, whose own slope the language lacks.
  attrs: {T: float}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = lgamma(x)
- op: ClipGradient
  summary: Pass a value on, and clip its gradient.
  attrs: {T: float}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = x
  gradient: {x: {surrogate: "max(-1, min(grad_y, 1))"}}
