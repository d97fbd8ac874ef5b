- op: CumulativeSum
  group: math
  summary: Add up each row from its start, and keep every partial sum.
  description: >
    Floats are added in float64, so a long float32 row stays accurate. Integers wrap around.
  attrs: {T: [float, index]}
  inputs:
    x: {type: "T[..., n]", doc: The terms.}
  options:
    exclusive: {type: bool, default: false, doc: Whether a sum leaves out its own position.}
    reverse: {type: bool, default: false, doc: Whether the sums start from the end.}
  outputs:
    y: {type: "T[..., n]", doc: The sum up to each position.}
  functions:
    turned(e): |
      e[{n: n - 1 - arange(n)}] if reverse else e
  kernel: |
    total, term = cast(0, T_wide), turned(x)
    for i in arange(n):
        sums = cast(total if exclusive else total + term, T_compute)
        total += term
    y = turned(sums)
  examples:
    - {inputs: {x: [[1, 2, 3], [4, 5, 6]]}, outputs: {y: [[1, 3, 6], [4, 9, 15]]}}
    - {inputs: {x: [1, 2, 3]}, options: {exclusive: true, reverse: true}, outputs: {y: [5, 3, 0]}}

- op: Sort
  group: math
  summary: Put each row in order.
  description: Equal values keep their order, and NaN counts as the greatest value.
  attrs: {T: [float, index]}
  inputs:
    x: {type: "T[..., n]", doc: The values to sort.}
  options:
    descending: {type: bool, default: false, doc: Whether the greatest value comes first.}
  outputs:
    values: {type: "T[..., n]", doc: The sorted values.}
    indices: {type: "int64[..., n]", doc: The position that each had in its row.}
  kernel: |
    indices = argsort(x, n, descending=descending)
    values = x[{n: indices}]
  examples:
    - {inputs: {x: [3, 1, 2]}, outputs: {values: [1, 2, 3], indices: [1, 2, 0]}}
    - inputs: {x: [[2, 5, 2]]}
      options: {descending: true}
      outputs: {values: [[5, 2, 2]], indices: [[1, 0, 2]]}

- op: TopKV2
  class: TopK
  group: nn
  summary: Find the greatest values of each row, without sorting all of it.
  description: Of equal values the earlier comes first, and NaN counts as the greatest value.
  attrs: {T: [float, index], Tk: index}
  inputs:
    input: {type: "T[..., n]", doc: The rows to search.}
    k: {type: "Tk[]", doc: How many values to find.}
  options:
    sorted: {type: bool, default: true, doc: Whether the values must be in order. They always are.}
    index_type: {type: type, choices: index, default: int32, doc: The dtype of `indices`.}
  outputs:
    values: {type: "T[..., k]", doc: "The values, the greatest first."}
    indices: {type: "index_type[..., k]", doc: The position that each has in its row.}
  requires: [k <= n, "cast(n, index_type) == n"]
  kernel: |
    _either_way = sorted
    order = argsort(input, n, descending=True)[{n: arange(k)}]
    values, indices = input[{n: order}], order
  examples:
    - inputs: {input: [[3, 9, 4, 1], [5, 2, 8, 7]], k: 2}
      outputs: {values: [[9, 4], [8, 7]], indices: [[1, 2], [2, 3]]}
