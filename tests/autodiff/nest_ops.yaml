# Nests and optional inputs, for the tests of gradients, exports and clusters.
- op: Dense
  summary: A product with an optional bias, and each row's sum of squares.
  attrs: {T: [float64]}
  inputs: {x: "T[..., k]", w: "T[k, n]", bias: {type: "T[n]", default: 0.5}}
  outputs: {y: "T[..., n]", energy: "T[...]"}
  kernel: y, energy = sum(x * w, k) + bias, sum(x * x, k)
- op: Gained
  summary: A map with an optional gain.
  attrs: {T: [float64]}
  inputs: {x: "T[..., n]", gain: {type: "T[n]", default: 2}}
  outputs: {y: "T[..., n]"}
  kernel: y = tanh(x) * gain
- op: Softened
  summary: A row kernel with an optional scalar.
  attrs: {T: [float64]}
  inputs: {x: "T[..., n]", rate: {type: "T[]", default: 2}}
  outputs: {y: "T[..., n]"}
  kernel: y = x - logsumexp(x * rate) * argmax(x)
- op: Nearness
  summary: Sums a Gaussian kernel over each point's pairs.
  attrs: {T: [float64]}
  inputs: {x: "T[m, d]", others: "T[n, d]"}
  outputs: {y: "T[m, d]"}
  kernel: y = x * sum(exp(-sum((x - others) ** 2, d) / 8), n)
- op: Delayed
  summary: Each row minus the one before it.
  attrs: {T: [float64]}
  inputs: {x: "T[m, d]"}
  outputs: {y: "T[m, d]"}
  kernel: |
    y = x - x[{m: arange(m) - 1}] if arange(m) > 0 else x
- op: Whitened
  summary: Subtracts the mean of all the rows.
  attrs: {T: [float64]}
  inputs: {x: "T[..., d]"}
  outputs: {y: "T[..., d]"}
  kernel: y = x - mean(x, ...)

- op: Taken
  summary: A gather, which can fail.
  inputs: {table: "float64[n]", ids: "int64[k]"}
  outputs: {y: "float64[k]"}
  kernel: |
    y = table[{n: ids}]
