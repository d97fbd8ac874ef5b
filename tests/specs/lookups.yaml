- op: Plain
  summary: One row for each id.
  attrs: &types {T: [float32, float64, float16]}
  inputs: {table: &table "T[rows, d]", ids: "int64[...]"}
  outputs: {y: "T[..., d]"}
  kernel: |
    y = table[{rows: ids}]

- op: Padded
  summary: Zeros for a negative id.
  attrs: *types
  inputs: {table: *table, ids: "int32[k]"}
  outputs: {y: "T[k, d]"}
  kernel: |
    y = table[{rows: ids}] if ids >= 0 else 0

- op: Weighted
  summary: Bags of one length, with a weight for each id that is not `pad`.
  attrs: *types
  inputs: {table: *table, ids: "int64[b, k]", weights: {type: "T[b, k]", default: 1}}
  options: {pad: {type: int, default: 0}}
  outputs: {y: "T[b, d]"}
  requires: [pad < rows]
  kernel: |
    y = sum(table[{rows: ids}] * weights, k, where=ids != pad)

- op: Ragged
  summary: The mean of each bag, which offsets give.
  attrs: *types
  inputs: {table: *table, ids: "int64[k]", offsets: "int64[ends]"}
  dims: {bags: ends - 1}
  outputs: {y: "T[bags, d]"}
  kernel: |
    start, end = offsets[{ends: arange(bags)}], offsets[{ends: arange(bags) + 1}]
    y = sum(table[{rows: ids}], k, where=start <= arange(k) < end) / max(end - start, 1)

- op: Pairs
  summary: Two lookups in one table, and a hashed one in another.
  attrs: *types
  inputs: {table: *table, bias: "T[buckets]", left: "int64[k]", right: "int64[k]"}
  options: {buckets: {type: int, default: 3000}}
  outputs: {score: "T[k]", first: "T[k]"}
  kernel: |
    a, b = table[{rows: left}], table[{rows: right}]
    score = tanh(sum(a * b, d)) + bias[{buckets: (31 * left + right) % buckets}]
    first = a[{d: 0}]

- op: Recurrent
  summary: A lookup in each step of a loop.
  attrs: *types
  inputs: {table: *table, ids: "int64[b, t]"}
  outputs: {y: "T[b, d]"}
  kernel: |
    h = 0
    for i in arange(t):
        if ids >= 0:
            h = tanh(h + table[{rows: ids}])
    y = h

- op: Centred
  summary: It uses all of `table`, and only some rows of `scale`.
  attrs: *types
  inputs: {table: *table, scale: "T[rows]", ids: "int64[k]"}
  outputs: {y: "T[k, d]"}
  kernel: |
    y = (table[{rows: ids}] - mean(table, rows)) * scale[{rows: ids}]
