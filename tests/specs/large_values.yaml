# Kernels that need more than tiles to keep their values small: bands, ranges or `dims`.
- op: Bodies
  summary: Steps in which all pairs of points attract each other.
  attrs: {T: float64, steps: {type: int}}
  inputs: {x: "T[n, d]"}
  dims: {m: n}
  outputs: {y: "T[n, d]"}
  kernel: |
    y = x
    for _ in arange(steps):
        apart = y[{n: arange(m)}] - y
        y = y + mean(apart * rsqrt(sum(apart * apart, d) + 1), m)

- op: Transport
  summary: Sinkhorn's iterations between two clouds of points.
  attrs: {T: float64, steps: {type: int}}
  inputs: {x: "T[m, d]", z: "T[n, d]"}
  outputs: {cost: "T[]"}
  kernel: |
    apart, f, g = sum((x - z) ** 2, d), 0, 0
    for _ in arange(steps):
        f = -logsumexp(g - apart, n)
        g = -logsumexp(f - apart, m)
    cost = mean(f, m) + mean(g, n)

- op: Means
  summary: Lloyd's iterations, with distances from products.
  attrs: {T: float64, steps: {type: int}}
  inputs: {x: "T[n, d]", start: "T[m, d]"}
  outputs: {centres: "T[m, d]"}
  kernel: |
    centres = start
    for _ in arange(steps):
        nearest = argmin(sum(centres * centres, d) - 2 * sum(x * centres, d), m)
        centres = (centres + sum(x, n, into={m: nearest})) / (1 + sum(1, n, into={m: nearest}))

- op: GraphLayers
  summary: Two linear layers, with messages along edges between them.
  attrs: {T: float64}
  inputs: {x: "T[n, d]", w: "T[d, h]", u: "T[h, e]", source: "int64[m]", target: "int64[m]"}
  outputs: {y: "T[n, e]"}
  kernel: |
    y = sum(tanh(sum(sum(x * w, d)[{n: source}], m, into={n: target})) * u, h)

- op: Separable
  summary: A filter along each axis in turn.
  attrs: {T: float64}
  inputs: {x: "T[m, n]", taps: "T[d]"}
  dims: {p: m - d + 1, q: n - d + 1}
  outputs: {y: "T[p, q]"}
  kernel: |
    down = sum(x[{m: arange(p) + arange(d)}] * taps, d)
    y = sum(down[{n: arange(q) + arange(d)}] * taps, d)

- op: GroupedProduct
  summary: Each range of rows has a matrix of its own.
  attrs: {T: float64}
  inputs: {x: "T[n, d]", w: "T[m, d, h]", first: "int64[m]", last: "int64[m]"}
  outputs: {y: "T[n, h]"}
  kernel: y = sum(x * w, m, d, where=first <= arange(n) <= last)
