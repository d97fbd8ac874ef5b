- op: Const
  class: Constant
  summary: A tensor whose value is fixed when the op is built.
  attrs:
    value: {type: tensor, doc: The value.}
    dtype: {type: type, choices: &every_dtype [any, string], doc: The dtype of the value.}
  outputs:
    output: {type: dtype, doc: The value.}
  intrinsic: constant

- op: Placeholder
  summary: A tensor that is fed at each run of a graph.
  attrs:
    dtype: {type: type, choices: *every_dtype, doc: The dtype that a feed must have.}
  options:
    shape:
      type: shape
      default: null
      doc: The shape that a feed must have. A size may be a name. `None` is any size, or any shape.
  outputs:
    output: {type: dtype, doc: The fed value.}
  intrinsic: placeholder

- op: NoOp
  summary: Does nothing, and so serves to run its control inputs as one.
  intrinsic: no_op
