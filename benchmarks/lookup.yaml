op: Lookup
summary: Take rows of a table, as a user's op.
attrs: {T: float, Tindex: index}
inputs: {table: "T[rows, d]", ids: "Tindex[...]"}
outputs: {y: "T[..., d]"}
kernel: |
  y = table[{rows: ids}]
