# Optional inputs, `dims`, and rules that work along axes, for the tests of how ops are called.
- op: Affine
  summary: A row kernel, with an optional input before a required one.
  attrs: {T: [float32, float16]}
  inputs:
    x: "T[..., n]"
    gain: {type: "T[n]", default: 2}
    shift: "T[..., n]"
    mask: {type: "bool[..., n]", default: true}
  outputs: {y: "T[..., n]"}
  kernel: y = x * gain + shift if mask else 0

- op: Windows
  summary: A nest, with an optional input before a required attribute.
  attrs: {width: {type: int}}
  inputs: {x: "float32[..., t]", weight: {type: "float32[width]", default: 0.5}}
  dims: {count: t - width + 1}
  outputs: {y: "float32[..., count]"}
  kernel: |
    y = sum(x[{t: arange(count) + arange(width)}] * weight, width)

- op: Ramp
  summary: Has a size that follows from the value of an input.
  inputs: {start: "float32[]", radius: {type: "int32[]", default: 1}}
  dims: {k: 2 * radius + 1}
  outputs: {y: "float32[k]"}
  kernel: y = start + arange(k)

- op: Remainder
  summary: Has a size that is the same for 2 rows and for 2**31 - 1, in a `c` body.
  inputs: {x: "float32[n]"}
  dims: {left: n % 5}
  outputs: {y: "float32[left]"}
  c: for (int64_t i = 0; i < left; i++) y[i] = x[n - left + i];

- op: ApplyColumnScaled
  summary: Combines rows, and keeps columns apart.
  attrs: {T: [float64]}
  inputs:
    var: "ref T[r, c]"
    peak: "ref T[r, c]"
    grad: "T[r, c]"
    mask: {type: "T[c]", default: 1}
    lr: "T[]"
    floor: {type: "T[]", default: 0.125}
  kernel: |
    peak = max(peak, amax(abs(grad), r))
    var -= lr * mask * grad / (peak + floor)

- op: ApplyFirstColumn
  summary: Uses the number of rows, and combines none.
  inputs: {var: "ref float64[r, c]", grad: "float64[r, c]", lr: "float64[]"}
  kernel: |
    var -= lr * grad[{c: 0}] / r

- op: ApplyLowRank
  summary: Has a slot whose size the variable does not give.
  inputs: {var: "ref float64[r, c]", basis: "ref float64[r, k]", grad: "float64[r, c]"}
  kernel: |
    basis += sum(grad, c)
    var -= sum(basis, k)

- op: ApplyBlocked
  summary: Keeps one accumulator for each pair of columns.
  attrs: {T: [float64]}
  inputs: {var: "ref T[..., n]", total: "ref T[..., pairs]", grad: "T[..., n]", lr: "T[]"}
  dims: {pairs: (n + 1) // 2}
  kernel: |
    total += sum(grad * grad, n, into={pairs: arange(n) // 2})
    var -= lr * grad * rsqrt(total[{pairs: arange(n) // 2}] + 1)
  variants:
    ApplyBlocked: {}
    SparseApplyBlocked: {form: sparse, rename: {lr: rate, total: sums}}
