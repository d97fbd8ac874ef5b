# Kernels beyond the gallery, which combine its parts in other ways.
- op: Gru
  summary: A gated recurrent layer, whose inputs are projected already.
  attrs: {T: float}
  inputs: {x: "T[..., t, 3, d]", w: "T[3, e, d]", start: "T[..., d]"}
  dims: {e: d}
  outputs: {y: "T[..., t, d]"}
  kernel: |
    h = start
    for i in arange(t):
        past = sum(h[{d: arange(e)}] * w, e)
        reset, keep = sigmoid(x[{3: 0}] + past[{3: 0}]), sigmoid(x[{3: 1}] + past[{3: 1}])
        h = (1 - keep) * tanh(x[{3: 2}] + reset * past[{3: 2}]) + keep * h
        y = h

- op: Lstm
  summary: The last states of a recurrent layer with a cell.
  attrs: {T: float}
  inputs: {x: "T[b, t, g, d]", w: "T[g, e, d]", lengths: "int64[b]"}
  dims: {e: d, g: 4}
  outputs: {hidden: "T[b, d]", cell: "T[b, d]"}
  kernel: |
    h, c = 0 * x[{t: 0, g: 0}], 0
    for i in arange(t):
        z = x + sum(h[{d: arange(e)}] * w, e)
        if i < lengths:
            c = sigmoid(z[{g: 1}]) * c + sigmoid(z[{g: 0}]) * tanh(z[{g: 2}])
            h = sigmoid(z[{g: 3}]) * tanh(c)
    hidden, cell = h, c

- op: DeltaRule
  summary: Linear attention whose memory is corrected at each step.
  attrs: {T: float}
  inputs: {q: "T[..., t, d]", k: "T[..., t, d]", v: "T[..., t, e]", beta: "T[..., t]"}
  outputs: {y: "T[..., t, e]"}
  kernel: |
    key = k * rsqrt(sum(k * k, d))
    memory = 0 * key[{t: 0}]
    for i in arange(t):
        memory += sigmoid(beta) * key * (v - sum(memory * key, d))
        y = sum(memory * q, d)

- op: LinearAttention
  summary: Attention by a decaying sum of outer products, with its normaliser.
  attrs: {T: float}
  inputs: {q: "T[..., t, d]", k: "T[..., t, d]", v: "T[..., t, e]", decay: "T[d]"}
  outputs: {y: "T[..., t, e]"}
  kernel: |
    memory, mass = 0, 0
    for i in arange(t):
        memory = sigmoid(decay) * memory + softplus(k) * v
        mass = sigmoid(decay) * mass + softplus(k)
        y = sum(memory * softplus(q), d) / sum(mass * softplus(q), d)

- op: SoftWarp
  summary: Soft dynamic time warping.
  attrs: {T: float}
  inputs: {x: "T[..., m, d]", y: "T[..., n, d]"}
  outputs: {cost: "T[...]"}
  kernel: |
    apart = sum((x - y) ** 2, d)
    above = 1000 + 0 * arange(n)
    for i in arange(m):
        left, corner = 1000, 0 if i == 0 else 1000
        for j in arange(n):
            least = stop_gradient(min(min(left, above), corner))
            left = apart + least - log(exp(least - left) + exp(least - above) + exp(least - corner))
            corner, row = above, left
        above = row
    cost = above[{n: n - 1}]

- op: ChainScore
  summary: The log partition function of a linear-chain random field.
  attrs: {T: float}
  inputs: {emission: "T[..., t, s]", transition: "T[r, s]"}
  dims: {r: s}
  outputs: {total: "T[...]"}
  kernel: |
    alpha = 0 * arange(s)
    for i in arange(t):
        alpha = emission + (logsumexp(alpha[{s: arange(r)}] + transition, r) if i > 0 else 0)
    total = logsumexp(alpha, s)

- op: EdgeAttention
  summary: Attention over the edges that reach each node.
  attrs: {T: float}
  inputs: {q: "T[nodes, d]", k: "T[nodes, d]", source: "int64[edges]", target: "int64[edges]"}
  outputs: {y: "T[nodes, d]"}
  kernel: |
    score = sum(q[{nodes: target}] * k[{nodes: source}], d)
    share = exp(score - logsumexp(score, edges, into={nodes: target})[{nodes: target}])
    y = sum(share * k[{nodes: source}], edges, into={nodes: target})

- op: Bilinear
  summary: Sample an image between its pixels, with zeros outside it.
  attrs: {T: float}
  inputs: {image: "T[..., h, w, c]", points: "T[..., p, xy]"}
  dims: {xy: 2, dy: 2, dx: 2}
  outputs: {y: "T[..., p, c]"}
  kernel: |
    u, v = points[{xy: 0}], points[{xy: 1}]
    col, row = cast(floor(u), int64) + arange(dx), cast(floor(v), int64) + arange(dy)
    weight = (1 - abs(u - col)) * (1 - abs(v - row))
    y = sum(image[{h: row, w: col}] * weight, dy, dx, where=0 <= row < h and 0 <= col < w)

- op: ListLoss
  summary: The negative log likelihood of a ranking.
  attrs: {T: float}
  inputs: {scores: "T[..., n]", grades: "int64[..., n]"}
  outputs: {loss: "T[...]"}
  kernel: |
    ranked, rest = scores[{n: argsort(grades, n)}], 0
    for i in arange(n):
        rest += exp(ranked)
        terms = log(rest) - ranked
    loss = sum(terms, n)

- op: EarthMover
  summary: The distance between two samples on a line.
  attrs: {T: float}
  inputs: {x: "T[..., n]", y: "T[..., n]"}
  outputs: {distance: "T[...]"}
  kernel: |
    distance = mean((x[{n: argsort(x, n)}] - y[{n: argsort(y, n)}]) ** 2, n)

- op: WindowAttention
  summary: Attention to a window of the past, with a bias for each distance.
  attrs: {T: float}
  inputs: {q: "T[..., m, d]", k: "T[..., n, d]", v: "T[..., n, e]", bias: "T[window]"}
  outputs: {y: "T[..., m, e]", mass: "T[..., m]"}
  kernel: |
    back = arange(m) - arange(n)
    score, seen = sum(q * k, d) + bias[{window: back}], 0 <= back < window
    mass = logsumexp(score, n, where=seen)
    y = sum(exp(score - mass) * v, n, where=seen)

- op: ProjectedLoss
  summary: Cross entropy of logits that are never stored.
  attrs: {T: float}
  inputs: {x: "T[..., d]", w: "T[n, d]", labels: "int64[...]"}
  outputs: {loss: "T[]"}
  kernel: |
    logits = sum(x * w, d)
    loss = mean(logsumexp(logits, n) - logits[{n: labels}], ..., where=labels >= 0)

- op: Perceptron
  summary: Two layers with a rectifier between them.
  attrs: {T: float}
  inputs: {x: "T[..., d]", first: "T[d, h]", second: "T[h, e]", bias: {type: "T[h]", default: 0}}
  outputs: {y: "T[..., e]"}
  kernel: y = sum(max(sum(x * first, d) + bias, 0) * second, h)

- op: BagSoftmax
  summary: A weighted mean and the greatest value of each bag of rows.
  attrs: {T: float}
  inputs: {table: "T[rows, d]", weights: "T[k]", ids: "int64[k]", offsets: "int64[ends]"}
  dims: {bags: ends - 1}
  outputs: {y: "T[bags, d]", top: "T[bags, d]"}
  kernel: |
    inside = offsets[{ends: arange(bags)}] <= arange(k) < offsets[{ends: arange(bags) + 1}]
    share = exp(weights - logsumexp(weights, k, where=inside))
    y = sum(table[{rows: ids}] * share, k, where=inside)
    top = amax(table[{rows: ids}], k, where=inside)

- op: Gravity
  summary: The pull of all other bodies on each.
  attrs: {T: float}
  inputs: {x: "T[m, d]", mass: "T[m]"}
  dims: {n: m}
  outputs: {pull: "T[m, d]"}
  kernel: |
    apart = x[{m: arange(n)}] - x
    strength = mass[{m: arange(n)}] * sum(apart * apart, d) ** -1.5
    pull = sum(strength * apart, n, where=arange(n) != arange(m))

- op: Chamfer
  summary: How far two clouds of points are from each other.
  attrs: {T: float}
  inputs: {x: "T[..., m, d]", y: "T[..., n, d]"}
  outputs: {distance: "T[...]"}
  kernel: |
    apart = sum(x * x, d) + sum(y * y, d) - 2 * sum(x * y, d)
    distance = mean(amin(apart, n), m) + mean(amin(apart, m), n)

- op: Spacing
  summary: The squared distance from each point to its nearest other.
  attrs: {T: float}
  inputs: {x: "T[m, d]"}
  dims: {n: m}
  outputs: {distance: "T[m]"}
  kernel: |
    distance = amin(sum((x - x[{m: arange(n)}]) ** 2, d), n, where=arange(n) != arange(m))

- op: Upsample
  summary: A transposed convolution with stride 2.
  attrs: {T: float}
  inputs: {x: "T[..., t, c]", w: "T[k, c, o]"}
  dims: {u: 2 * t + k - 2}
  outputs: {y: "T[..., u, o]"}
  kernel: |
    y = sum(x * w, t, k, c, into={u: 2 * arange(t) + arange(k)})

- op: Blur
  summary: A learned stencil that keeps the size of an image.
  attrs: {T: float}
  inputs: {x: "T[..., c, h, w]", filters: "T[o, c, i, j]"}
  outputs: {y: "T[..., o, h, w]"}
  kernel: |
    row, col = arange(h) + arange(i) - i // 2, arange(w) + arange(j) - j // 2
    y = tanh(sum(x[{h: row, w: col}] * filters, c, i, j, where=0 <= row < h and 0 <= col < w))

- op: BatchNorm
  summary: Normalise each channel over the whole batch.
  attrs: {T: float}
  inputs: {x: "T[..., c, t]", gain: "T[c]"}
  outputs: {y: "T[..., c, t]"}
  kernel: |
    centred = x - mean(x, ..., t)
    y = centred * rsqrt(mean(centred * centred, ..., t) + 1e-5) * gain

- op: Composite
  summary: Blend colours along a ray.
  attrs: {T: float}
  inputs: {density: "T[..., t]", colour: "T[..., t, c]"}
  outputs: {y: "T[..., c]", clear: "T[...]"}
  kernel: |
    alpha, light = sigmoid(density - 3), 1
    for i in arange(t):
        weight = light * alpha
        light *= 1 - alpha
    y, clear = sum(weight * colour, t), prod(1 - alpha, t)
