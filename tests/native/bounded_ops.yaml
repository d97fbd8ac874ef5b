# Nests whose positions, bounds and sizes come from the caller.
- op: Take
  summary: A gather along an outer axis.
  inputs: {x: "float32[r, d]", ids: "int64[k]"}
  outputs: {y: "float32[k, d]"}
  kernel: |
    y = x[{r: ids}]

- op: Put
  summary: A scatter along two axes, one of which is the vector's.
  inputs: {x: "float32[k]", rows: "int64[k]", like: "int32[r, d]"}
  outputs: {y: "float32[r, d]"}
  kernel: |
    y = amax(x, k, into={r: rows, d: arange(k) % 2})

- op: Shifted
  summary: Windows that data places, to read and to write.
  inputs: {x: "float32[n]", w: "float32[k]", offset: "int64[]"}
  outputs: {read: "float32[k]", written: "float32[n]"}
  kernel: |
    at = arange(k) + offset
    read = x[{n: at}] if 0 <= at < n else 0
    written = sum(w, k, where=0 <= at < n, into={n: at})

- op: Between
  summary: Several bounds on one loop.
  inputs: {x: "float32[n]", low: "int64[b]", below: "int64[b]", most: "int64[b]"}
  outputs: {y: "float32[b]"}
  kernel: |
    y = sum(x, n, where=low < arange(n) < below and arange(n) <= most)

- op: Later
  summary: A bound that is a sum, in rows that may be dropped.
  inputs: {x: "float32[n]", start: "int64[b]", kept: "bool[b]"}
  outputs: {y: "float32[b]"}
  kernel: |
    y = sum(x, n, where=kept and arange(n) + start >= 0)

- op: StridedMask
  summary: A condition whose step and offset are data.
  inputs: &vast {x: "float64[n]", a: "int64[]", b: "int64[]"}
  outputs: {y: "float64[2]"}
  kernel: |
    y = sum(x, n, where=arange(n) * a + b >= arange(2))

- op: StridedRead
  summary: Positions that may come into range again by wrapping around.
  inputs: *vast
  outputs: {y: "float64[2]"}
  dims: {k: n}
  kernel: |
    at = arange(k) * a + b + arange(2)
    y = sum(x[{n: at}], k, where=0 <= at < n)

- op: ShiftedMask
  summary: Bounds that the gradient follows along another axis, beyond their own ends.
  inputs: *vast
  outputs: {y: "float64[m]"}
  dims: {m: 3, k: 4}
  kernel: |
    at = arange(m) + arange(k) + 3
    y = sum(x[{n: at}], k, where=arange(k) + a >= b or abs(b - arange(k)) < 2)
    y += sum(x[{n: at}], k, where=a - arange(k) > b and abs(b - arange(k)) >= 2)

- op: Windowed
  summary: A window of any width, as bounds and as a condition.
  attrs: {width: {type: int}}
  inputs: {x: "float32[n]"}
  dims: {m: n}
  outputs: {y: "float32[m]", z: "float32[m]"}
  kernel: |
    y = sum(x, n, where=abs(arange(n) - arange(m)) <= width)
    z = sum(x if arange(n) - arange(m) <= width else 8, n)

- op: ApplyChased
  summary: An update whose fault is found only by its last step.
  inputs: {count: "ref float32[]", var: "ref float32[r]", links: "int64[r]", t: "int64[]"}
  kernel: |
    count += 1
    at, total = 0, 0
    for i in arange(t):
        at = links[{r: at}]
        total += var[{r: at}]
    var += total

- op: Vast
  summary: Axes that no tensor has.
  attrs: {a: {type: int}, b: {type: int}, c: {type: int}}
  inputs: {x: "float32[]"}
  outputs: {y: "float32[]"}
  kernel: y = sum(x * (arange(a) ^ arange(b) ^ arange(c)), a, b, c)

- op: VastState
  summary: A state that no tensor bounds.
  attrs: {a: {type: int}, b: {type: int}}
  inputs: {x: "float32[t]"}
  outputs: {y: "float32[t]"}
  kernel: |
    h = 0
    for i in arange(t):
        h = h / amax(1 + h, a, b) + x * (arange(a) ^ arange(b))
        y = amax(h, a, b)

- op: VastOutput
  summary: An output that no input bounds.
  attrs: {a: {type: int}, b: {type: int}}
  inputs: {x: "float32[]"}
  outputs: {y: "float32[a, b]"}
  kernel: y = x * arange(a)
