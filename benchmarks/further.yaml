# Ops of other shapes than the gallery's, which the compiler is also timed on.
- op: GroupNorm
  summary: Normalise each group of channels over its channels and pixels.
  attrs: {T: float}
  inputs: {x: "T[..., g, c, p]", gain: "T[g, c]", bias: "T[g, c]"}
  outputs: {y: "T[..., g, c, p]"}
  kernel: |
    centred = x - mean(x, c, p)
    y = centred * (rsqrt(mean(centred * centred, c, p) + 1e-5) * gain) + bias

- op: Diffuse
  summary: A step of the heat equation, with a rate for each cell and zeros beyond the edges.
  attrs: {T: float}
  inputs: {u: "T[..., h, w]", rate: "T[h, w]"}
  outputs: {y: "T[..., h, w]"}
  kernel: |
    i, j = arange(h), arange(w)
    column = (u[{h: i - 1}] if i > 0 else 0) + (u[{h: i + 1}] if i < h - 1 else 0)
    row = (u[{w: j - 1}] if j > 0 else 0) + (u[{w: j + 1}] if j < w - 1 else 0)
    y = u + rate * (column + row - 4 * u)

- op: GatedAttention
  summary: Linear attention, whose state is a matrix with a forget gate for each row.
  attrs: {T: float}
  inputs: {q: "T[..., t, d]", k: "T[..., t, d]", v: "T[..., t, e]", gate: "T[..., t, d]"}
  outputs: {y: "T[..., t, e]"}
  kernel: |
    state = 0
    for i in arange(t):
        state = sigmoid(gate) * state + k * v
        y = sum(state * q, d)

- op: Splat
  summary: Share each point's features among the four pixels around it, as far as they exist.
  attrs: {T: float, h: {type: int, minimum: 1}, w: {type: int, minimum: 1}}
  inputs: {features: "T[p, c]", down: "T[p]", across: "T[p]"}
  dims: {dy: 2, dx: 2}
  outputs: {image: "T[h, w, c]"}
  functions:
    blend(fraction, side): fraction if side == 1 else 1 - fraction
  kernel: |
    top, left = floor(down), floor(across)
    row, col = cast(top, int64) + arange(dy), cast(left, int64) + arange(dx)
    share = blend(down - top, arange(dy)) * blend(across - left, arange(dx))
    image = sum(features * share, p, dy, dx, where=0 <= row < h and 0 <= col < w, into={h: row, w: col})

- op: Chamfer
  summary: The mean squared distance from each point to the nearest of the other cloud, both ways.
  attrs: {T: float}
  inputs: {x: "T[..., m, d]", y: "T[..., n, d]"}
  outputs: {loss: "T[...]"}
  kernel: |
    apart = sum((x - y) ** 2, d)
    loss = mean(amin(apart, n), m) + mean(amin(apart, m), n)
