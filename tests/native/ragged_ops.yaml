- op: SparseProduct
  summary: A matrix in compressed rows, times a vector.
  inputs: {values: "float32[k]", columns: "int64[k]", offsets: "int64[ends]", x: "float32[n]"}
  dims: {rows: ends - 1}
  outputs: {y: "float32[rows]"}
  kernel: |
    inside = offsets[{ends: arange(rows)}] <= arange(k) < offsets[{ends: arange(rows) + 1}]
    y = sum(values * x[{n: columns}], k, where=inside)

- op: WeightedBags
  summary: The rows of each bag, weighted by a softmax over it.
  inputs: {table: "float32[r, d]", scores: "float32[k]", ids: "int64[k]", offsets: "int64[ends]"}
  dims: {bags: ends - 1}
  outputs: {y: "float32[bags, d]"}
  kernel: |
    inside = offsets[{ends: arange(bags)}] <= arange(k) < offsets[{ends: arange(bags) + 1}]
    y = sum(table[{r: ids}] * exp(scores - logsumexp(scores, k, where=inside)), k, where=inside)

- op: RangeProducts
  summary: Attention without a softmax, in which each query has its own range of keys.
  inputs: {q: "float32[m, d]", k: "float32[n, d]", v: "float32[n, e]", low: "int64[m]", high: "int64[m]"}
  outputs: {y: "float32[m, e]"}
  kernel: y = sum(sum(q * k, d) * v, n, where=low <= arange(n) < high)
