- op: Window
  summary: Weigh the neighbours that exist, around each position.
  inputs: {x: "float32[b, t]", w: "float32[k]"}
  outputs: {y: "float32[b, t]"}
  kernel: |
    source = arange(t) + arange(k) - k // 2
    y = sum(x[{t: source}] * w, k, where=0 <= source < t)

- op: Weighted
  summary: Add up weighted rows, which many tiles share.
  inputs: {x: "float32[m, n]", w: "float32[m]"}
  outputs: {y: "float32[n]"}
  kernel: y = sum(x * w, m)

- op: Dots
  summary: The product of each picked row with its bag's row.
  inputs: {table: "float32[r, d]", ids: "int64[n]", rows: "float32[b, d]", start: "int64[b]", end: "int64[b]"}
  outputs: {y: "float32[n]"}
  kernel: |
    y = sum(table[{r: ids}] * rows, b, d, where=start <= arange(n) < end)

- op: Edges
  summary: Weigh the neighbours of each position, with three ways to go on past the ends.
  inputs: {x: "float32[b, t]", w: "float32[k]"}
  outputs: {clamped: "float32[b, t]", wrapped: "float32[b, t]", mirrored: "float32[b, t]"}
  kernel: |
    source = arange(t) + arange(k) - k // 2
    clamped = sum(x[{t: clip(source, 0, t - 1)}] * w, k)
    wrapped = sum(x[{t: source % t}] * w, k) + x[{b: (arange(b) - 1) % b}]
    mirrored = x[{t: min(abs(arange(t) - 1), t - 1)}]

- op: Gaussian
  summary: The same exponentials, with and without a sign that is plain to see.
  inputs: {x: "float32[b, t]", one: "float32[]"}
  outputs: {plain: "float32[b, t]", hidden: "float32[b, t]", rising: "float32[b, t]"}
  kernel: |
    square = x[{t: t - 1 - arange(t)}] ** 2
    plain, hidden, rising = exp(-square / 2), exp(-square * one / 2), exp(-square / -2)

- op: Steady
  summary: Choose by an option, by the row and by the element.
  inputs: {x: "float32[b, t]", keep: "bool[b]"}
  options: {squash: {type: bool, default: false}, strict: {type: bool, default: false}}
  outputs: {y: "float32[b, t]"}
  kernel: |
    before = x[{t: arange(t) - 1}] if arange(t) > 0 else 0
    y = (tanh(x) if squash else x) + (before if keep and (before > 0 or not strict) else -1)
