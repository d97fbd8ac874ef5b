- op: Cast
  group: dtypes
  summary: Convert a tensor to another dtype.
  description: >
    A float becomes an integer by truncating and saturating, and NaN gives 0. An integer that does
    not fit another wraps around. Anything but zero is true. A narrower float is rounded to the nearest.
  attrs:
    SrcT: any
    DstT: any
  inputs:
    x: {type: SrcT, doc: The values to convert.}
  outputs:
    y:
      type: DstT
      doc: The values as `DstT`.
      value: opwright.opdefs.array.sizes:same
  kernel: y = cast(x, DstT)
  examples:
    - inputs: {x: [1.75, -1.75, 300.0]}
      options: {DstT: int8}
      outputs: {y: [1, -1, 127]}

- op: ZerosLike
  summary: Make zeros with the shape and dtype of a tensor.
  <<: &like
    attrs: {T: any}
    inputs:
      x: {type: T, doc: The tensor to imitate. Its values are not read.}
    gradient: {x: none}
  outputs:
    y: {type: T, doc: "Zeros, or false for bools."}
  kernel: y = cast(0, T_compute)
  examples:
    - {inputs: {x: [3.0, nan]}, outputs: {y: [0.0, 0.0]}}

- op: OnesLike
  summary: Make ones with the shape and dtype of a tensor.
  <<: *like
  outputs:
    y: {type: T, doc: "Ones, or true for bools."}
  kernel: y = cast(1, T_compute)
  examples:
    - {inputs: {x: [3.0, nan]}, outputs: {y: [1.0, 1.0]}}

- op: Identity
  summary: Copy a tensor.
  <<: &copy
    attrs: {T: any}
    inputs:
      input: {type: T, doc: The tensor to copy.}
    outputs:
      output:
        type: T
        doc: The same values.
        value: opwright.opdefs.array.sizes:same
    kernel: output = input
    examples:
      - {inputs: {input: [1.0, 2.0]}, outputs: {output: [1.0, 2.0]}}

- op: StopGradient
  summary: Copy a tensor, and let no gradient flow back to it.
  <<: *copy
  gradient: {input: none}
