- op: SquaredNorm
  group: train
  summary: Add up the squares of all the elements, in float64.
  attrs: {T: float}
  inputs:
    x: {type: "T[...]", doc: The tensor to measure.}
  outputs:
    squared_norm: {type: "float64[]", doc: The square of its Euclidean norm.}
  kernel: squared_norm = sum(cast(x, float64) ** 2, ...)
  # Unlike a backward kernel, a product can be exported to TensorFlow.
  gradient: {x: "Mul(x, cast(2 * grad_squared_norm, T))"}
  examples:
    - inputs: {x: [[1.0, -2.0], [2.0, 4.0]]}
      outputs: {squared_norm: 25.0}

- op: LimitNorm
  group: train
  summary: Shrink a tensor by the factor that brings a given norm down to a limit.
  attrs: {T: float}
  inputs:
    x: {type: T, doc: The tensor to shrink.}
    norm: {type: "float64[]", doc: "The norm of `x`, or of several tensors that include it."}
    max_norm: {type: "float64[]", doc: The largest norm that is left alone.}
  outputs:
    y: {type: T, doc: The shrunk tensor. It is all NaN if `norm` is.}
  requires: [max_norm >= 0]
  kernel: y = x * cast(1 if norm <= max_norm else max_norm / norm, T_compute)
  examples:
    - inputs: {x: [3.0, -4.0], norm: 5.0, max_norm: 2.5}
      outputs: {y: [1.5, -2.0]}
