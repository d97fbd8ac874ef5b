# What the random draws seldom or never make.
- op: Contradicted
  summary: A mask that turns out to be false only when its conditions are put in order.
  attrs: {T: [float64]}
  inputs: {x: "T[m, n]", w: "T[n]"}
  outputs: {y: "T[m]", z: "T[n]"}
  kernel: |
    kept = x > 0
    dropped = not kept
    both = (kept and w > 0) and dropped
    y, z = sum(x, n, where=both), amax(x, m, where=both)

- op: Viterbi
  summary: A reversed loop whose state is a position.
  attrs: {T: [float64]}
  inputs: {e: "T[..., t, m]", a: "T[m, g]"}
  dims: {g: m}
  outputs: {score: "T[...]", path: "int64[..., t]"}
  kernel: |
    h = 0 * e[{t: 0}]
    for i in arange(t):
        c = h + a
        back = argmax(c, m)[{g: arange(m)}]
        h = amax(c, m)[{g: arange(m)}] + e
    score = amax(h, m)
    at = argmax(h, m)
    for i in reversed(arange(t)):
        path = at
        at = back[{m: at}]

- op: Warping
  summary: Nested loops, of which the outer carries what the inner collects.
  attrs: {T: [float64]}
  inputs: {x: "T[..., m, d]", y: "T[..., n, d]"}
  outputs: {c: "T[...]"}
  kernel: |
    cost = sum((x - y) ** 2, d)
    row = 0 * arange(n) + 50.0
    for i in arange(m):
        left = 50.0
        diag = row[{n: arange(n) - 1}] if arange(n) > 0 else (0 if i == 0 else 50)
        for j in arange(n):
            left = cost - log(exp(-left) + exp(-diag) + exp(-row))
            new = left
        row = new
    c = row[{n: n - 1}]

- op: AlongLeading
  summary: A subscript and a scatter along the leading axes.
  attrs: {T: [float64]}
  inputs: {x: "T[..., n]"}
  outputs: {y: "T[..., n]", z: "T[..., n]"}
  kernel: |
    y = x - x[{...: arange(...) - 1}] if arange(...) > 0 else x
    z = sum(x, ..., into={...: arange(...) // 2})

- op: LeadingScan
  summary: A loop along the leading axes.
  attrs: {T: [float64]}
  inputs: {x: "T"}
  outputs: {y: "T"}
  kernel: |
    h = 0
    for i in arange(...):
        h = h / 2 + x
        y = h

- op: Narrow
  summary: Reductions of narrow and unsigned integers, and of bools.
  attrs: {T: [float64]}
  inputs: {a: "int8[m, d]", b: "uint8[d, n]", p: "bool[m, d]", x: "T[m]"}
  outputs: {y: "T[m, n]", z: "bool[m, n]", q: "uint8[n]", u: "int8[d]"}
  kernel: |
    y = sum(cast(a, int32) * cast(b, int32), d) * x
    z = any(p and b > 3, d)
    q = amin(b, d)
    u = amax(a, m, d, into={d: b[{n: 0}] % d})

- op: TenAxes
  summary: More axes than can be cut into tiles.
  attrs: {T: [float64]}
  inputs: {x: "T[a, b, c, d, e]", y: "T[f, h, j, k, l]"}
  outputs: {z: "T[a, b, c, d, e, f, h, j, k, l]", w: "T[]"}
  kernel: |
    z = x * y
    w = sum(sin(x + y), a, b, c, d, e, f, h, j, k, l)

- op: ApplyTangled
  summary: Refs that read each other at other positions.
  attrs: {T: [float64]}
  inputs: {v: "ref T[m, n]", r: "ref T[m]", c: "ref T[n]", t: "ref int64[]", ids: "int64[k]", grad: "T[k, n]"}
  kernel: |
    t += 1
    old = v[{m: ids}]
    v = v[{n: (arange(n) + t) % n}] + sum(grad * c, k, into={m: ids})
    r, c = r + sum(v * c, n), c + sum(old * r[{m: ids}], k) + mean(v, m)

- op: SegmentMax
  summary: The first segment is always empty, and its result infinite.
  attrs: {T: [float64]}
  inputs: {x: "T[n]"}
  outputs: {y: "T[n]"}
  dims: {g: n}
  kernel: |
    y = amax(x[{n: arange(g)}], g, where=arange(g) < arange(n))

- op: LastOfAll
  summary: A single number that is picked from the end of a loop within a loop.
  attrs: {T: [float64]}
  inputs: {cost: "T[m, n]"}
  outputs: {y: "T[]"}
  kernel: |
    row = 0 * arange(n) + 9.0
    for i in arange(m):
        left, up = 9.0, row
        for j in arange(n):
            left = cost + 0.5 * left + 0.25 * up
            new = left
        row = new
    y = row[{n: n - 1}] if n > 0 else 0

- op: BoundedByAll
  summary: A value whose rows end at bounds that are known only once every row has been seen.
  attrs: {T: [float64]}
  inputs: {x: "T[..., m, n]"}
  outputs: {y: "T[..., m]"}
  kernel: |
    top = amax(x, n)
    kept = arange(n) <= sum(x > mean(top, m) - 1, n)
    share = exp(x - top)
    y = sum(share, n, where=kept) * amax(share * x, n, where=kept)

- op: MaskedWindows
  summary: Overlapping windows of a value that is computed only where a mask keeps it.
  attrs: {T: [float64]}
  inputs: {x: "T[..., h, c]", w: "T[oh, k, c, o, p]", u: "T[oh, k, c, o, p]"}
  dims: {oh: "max(h - k + 1, 0)"}
  outputs: {y: "T[..., oh, o, p]"}
  kernel: |
    z, kept = tanh(exp(erf(x[{h: arange(oh) + arange(k)}]))), arange(k) <= arange(oh)
    y = sum(w * (z + 1), k, c, where=kept) * sum(u * (z * z), k, c, where=kept)

- op: ThereAndBack
  summary: A loop each way, of which the second has one number as its state.
  attrs: {T: [float64]}
  inputs: {x: "T[t, d]"}
  outputs: {y: "T[t]"}
  kernel: |
    h, g = 0, 0
    for i in arange(t):
        h = 0.5 * h + x
        u = sum(h * h, d)
    for i in reversed(arange(t)):
        g = 0.5 * g + u
        y = g
