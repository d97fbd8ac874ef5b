- op: LogicalAnd
  group: math
  summary: Test where both `x` and `y` are true.
  inputs: &conditions
    x: {type: bool, doc: The first condition.}
    y: {type: bool, doc: The second condition. It broadcasts with `x`.}
  outputs:
    z: {type: bool, doc: True where both are.}
  kernel: z = x and y
  examples:
    - inputs: &truth_table {x: [false, false, true, true], y: [false, true, false, true]}
      outputs: {z: [false, false, false, true]}

- op: LogicalOr
  group: math
  summary: Test where at least one of `x` and `y` is true.
  inputs: *conditions
  outputs:
    z: {type: bool, doc: True where either is.}
  kernel: z = x or y
  examples:
    - {inputs: *truth_table, outputs: {z: [false, true, true, true]}}

- op: LogicalNot
  group: math
  summary: Swap true and false.
  inputs:
    x: {type: bool, doc: The condition.}
  outputs:
    y: {type: bool, doc: True where `x` is false.}
  kernel: y = not x
  examples:
    - {inputs: {x: [true, false]}, outputs: {y: [false, true]}}

- op: SelectV2
  class: Select
  summary: Choose each element from one of two tensors.
  description: All three inputs broadcast together. The element not chosen gets a gradient of zero.
  attrs: {T: any}
  inputs:
    condition: {type: bool, doc: Which tensor each element comes from.}
    t: {type: T, doc: The values where `condition` is true.}
    e: {type: T, doc: The values where `condition` is false.}
  outputs:
    output: {type: T, doc: The chosen values.}
  kernel: output = t if condition else e
  examples:
    - inputs: {condition: [true, false, true], t: [1.0, 2.0, 3.0], e: 0.0}
      outputs: {output: [1.0, 0.0, 3.0]}
