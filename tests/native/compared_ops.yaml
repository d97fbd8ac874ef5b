- op: Ranks
  summary: How many scores beat the label's, and how many reach the third best.
  inputs: {x: "float32[b, d]", w: "float32[v, d]", label: "int64[b]"}
  outputs: {above: "int64[b]", kept: "int64[b]"}
  kernel: |
    z = sum(x * w, d) / 3
    above = sum(z > z[{v: label}], v)
    kept = sum(z >= z[{v: argsort(-z, v)[{v: 2}]}], v)

- op: Winners
  summary: How many columns have their greatest score in each row, and the reverse.
  inputs: {x: "float32[b, d]", w: "float32[v, d]"}
  outputs: {by_row: "int64[b]", by_column: "int64[v]"}
  kernel: |
    z = sum(x * w, d)
    by_row, by_column = sum(z >= amax(z, b), v), sum(z >= amax(z, v), b)

- op: PooledBest
  summary: Each filter's greatest score over groups of rows.
  inputs: {x: "float32[k, d]", w: "float32[v, d]", group: "int64[k]"}
  dims: {n: 2}
  outputs: {y: "float32[v]"}
  kernel: |
    y = amax(sum(sum(x, k, into={n: group}) * w, d), n)
