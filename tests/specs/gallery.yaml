# Ops that people write by hand elsewhere, as kernels.
- op: CrossEntropy
  summary: The loss of each row of logits, with a label that is to be ignored.
  attrs: {T: float, Tindex: index}
  inputs: {logits: "T[..., n]", labels: "Tindex[...]"}
  options:
    ignore_index: {type: int, default: -100}
    smoothing: {type: float, default: 0}
  outputs: {loss: "T[...]"}
  kernel: |
    if labels == ignore_index:
        loss = 0
    else:
        loss = logsumexp(logits, n) - (1 - smoothing) * logits[{n: labels}] - smoothing * mean(logits, n)

- op: Rope
  summary: Rotate each channel with the one half a head away.
  attrs: {T: float}
  inputs: {x: "T[..., t, d]", cosine: "T[t, d]", sine: "T[t, d]"}
  outputs: {y: "T[..., t, d]"}
  requires: [d % 2 == 0]
  kernel: |
    j, half = arange(d), d // 2
    y = x * cosine + (-x[{d: j + half}] if j < half else x[{d: j - half}]) * sine

- op: CausalConv
  summary: A short convolution of each channel with its own past, then SiLU.
  attrs: {T: float}
  inputs: {x: "T[..., c, t]", w: "T[c, k]"}
  outputs: {y: "T[..., c, t]"}
  kernel: |
    source = arange(t) + arange(k) - (k - 1)
    z = sum(x[{t: source}] * w, k, where=source >= 0)
    y = z * sigmoid(z)

- op: Convolve
  summary: A two-dimensional convolution, channels last.
  attrs: {T: float}
  inputs: {x: "T[..., h, w, c]", filters: "T[kh, kw, c, o]"}
  options:
    stride: {type: int, default: 1, minimum: 1}
    pad: {type: int, default: 0, minimum: 0}
  dims:
    oh: (h + 2 * pad - kh) // stride + 1
    ow: (w + 2 * pad - kw) // stride + 1
  outputs: {y: "T[..., oh, ow, o]"}
  kernel: |
    row = arange(oh) * stride + arange(kh) - pad
    col = arange(ow) * stride + arange(kw) - pad
    y = sum(x[{h: row, w: col}] * filters, kh, kw, c, where=0 <= row < h and 0 <= col < w)

- op: Pool
  summary: The greatest value in each window, channels last.
  attrs: {T: float, size: {type: int, minimum: 1}}
  inputs: {x: "T[..., h, w, c]"}
  dims: {oh: h // size, ow: w // size, kh: size, kw: size}
  outputs: {y: "T[..., oh, ow, c]"}
  kernel: |
    y = amax(x[{h: arange(oh) * size + arange(kh), w: arange(ow) * size + arange(kw)}], kh, kw)

- op: GatedScan
  summary: A linear recurrence with a forget gate, as in minGRU.
  attrs: {T: float}
  inputs: {gate: "T[..., t, d]", x: "T[..., t, d]"}
  outputs: {y: "T[..., t, d]"}
  kernel: |
    h = 0
    for i in arange(t):
        h = sigmoid(gate) * h + x
        y = h

- op: SelectiveScan
  summary: The state-space recurrence of Mamba.
  attrs: {T: float}
  inputs: {u: "T[..., t, d]", dt: "T[..., t, d]", a: "T[d, s]", b: "T[..., t, s]", c: "T[..., t, s]"}
  outputs: {y: "T[..., t, d]"}
  kernel: |
    h = 0
    for i in arange(t):
        h = exp(dt * a) * h + dt * u * b
        y = sum(h * c, s)

- op: Advantage
  summary: Generalised advantage estimation.
  attrs: {T: float}
  inputs: {reward: "T[..., t]", value: "T[..., t]", done: "bool[..., t]", last_value: "T[...]"}
  options:
    gamma: {type: float, default: 0.99}
    lam: {type: float, default: 0.95}
  outputs: {y: "T[..., t]"}
  kernel: |
    ahead, running = last_value, 0
    for i in reversed(arange(t)):
        running = reward - value + (0 if done else gamma * (ahead + lam * running))
        ahead = value
        y = running

- op: KernelSum
  summary: Sum a Gaussian kernel over all pairs of points.
  attrs: {T: float}
  inputs: {x: "T[m, d]", y: "T[n, d]", weight: "T[n]"}
  outputs: {total: "T[m]"}
  kernel: total = sum(exp(-sum((x - y) ** 2, d)) * weight, n)

- op: Nearest
  summary: Find each point's nearest centre.
  attrs: {T: float}
  inputs: {x: "T[..., d]", centres: "T[k, d]"}
  outputs: {index: "int64[...]", distance: "T[...]"}
  kernel: |
    apart = sum((x - centres) ** 2, d)
    index, distance = argmin(apart, k), amin(apart, k)

- op: Attention
  summary: Causal attention.
  attrs: {T: float}
  inputs: {q: "T[..., m, d]", k: "T[..., n, d]", v: "T[..., n, e]"}
  outputs: {y: "T[..., m, e]"}
  kernel: |
    score, seen = sum(q * k, d) / sqrt(d), arange(n) <= arange(m)
    y = sum(exp(score - logsumexp(score, n, where=seen)) * v, n, where=seen)

- op: DotInteraction
  summary: The dot product of every pair of features, as in DLRM.
  attrs: {T: float}
  inputs: {x: "T[..., f, d]"}
  dims: {g: f}
  outputs: {y: "T[..., f, g]"}
  kernel: |
    y = sum(x * x[{f: arange(g)}], d)

- op: Messages
  summary: Send weighted rows along a graph's edges, and add them up at each node.
  attrs: {T: float, Tindex: index}
  inputs: {x: "T[nodes, d]", source: "Tindex[edges]", target: "Tindex[edges]", weight: "T[edges]"}
  outputs: {y: "T[nodes, d]"}
  kernel: |
    y = sum(x[{nodes: source}] * weight, edges, into={nodes: target})

- op: ApplyTrustRatio
  summary: Step by momentum, scaled by the ratio of whole-tensor norms, as in LARS.
  attrs: {T: float}
  inputs: {var: ref T, m: ref T, grad: T, lr: "T[]", beta: "T[]"}
  kernel: |
    size, slope = sqrt(sum(var * var, ...)), sqrt(sum(grad * grad, ...))
    m = beta * m + (size / slope if size > 0 and slope > 0 else 1) * grad
    var -= lr * m

- op: ApplyFactored
  summary: Scale the step by row and column averages of the squared gradient, as in Adafactor.
  attrs: {T: float}
  inputs: {var: "ref T[r, c]", rows: "ref T[r]", cols: "ref T[c]", grad: "T[r, c]", lr: "T[]", beta: "T[]"}
  kernel: |
    rows = beta * rows + (1 - beta) * mean(grad * grad + 1e-30, c)
    cols = beta * cols + (1 - beta) * mean(grad * grad + 1e-30, r)
    step = grad * rsqrt(rows * cols / mean(rows, r))
    var -= lr * step / max(1, sqrt(mean(step * step, r, c)))

- op: BagMean
  summary: The mean of the rows in each bag, where bags of any length are given by offsets.
  attrs: {T: float, Tindex: index}
  inputs: {table: "T[rows, d]", ids: "Tindex[k]", offsets: "Tindex[ends]"}
  dims: {bags: ends - 1}
  outputs: {y: "T[bags, d]"}
  kernel: |
    start, end = offsets[{ends: arange(bags)}], offsets[{ends: arange(bags) + 1}]
    y = sum(table[{rows: ids}], k, where=start <= arange(k) < end) / max(end - start, 1)

- op: Neighbours
  summary: The squared distances from each point to its nearest others, in rising order.
  attrs: {T: float, k: {type: int, minimum: 1}}
  inputs: {x: "T[m, d]", others: "T[n, d]", penalty: {type: "T[n]", default: 0}}
  outputs: {index: "int64[m, k]", distance: "T[m, k]"}
  requires: [k <= n]
  kernel: |
    apart = sum((x - others) ** 2, d) + penalty
    index = argsort(apart, n)[{n: arange(k)}]
    distance = apart[{n: index}]
