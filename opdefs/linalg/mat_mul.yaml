- op: MatMul
  group: linalg
  summary: Multiply two matrices.
  description: >-
    A transposed matrix is read without a copy. Large products of floats go to NumPy's BLAS.
    16-bit floats are multiplied in float32 and rounded once. Integers wrap around.
  attrs: {T: number}
  inputs:
    a: {type: T, doc: The left matrix.}
    b: {type: T, doc: The right matrix.}
  options:
    transpose_a: {type: bool, default: false, doc: Whether to transpose `a` first.}
    transpose_b: {type: bool, default: false, doc: Whether to transpose `b` first.}
  outputs:
    product:
      type: T
      doc: The matrix product.
      shape: opwright.opdefs.linalg.mat_mul:mat_mul_shape
  facts: {apart: [...]}
  python: opwright.opdefs.linalg.mat_mul:multiply
  gradient:
    a: >-
      MatMul(b, grad_product, transpose_a=transpose_b, transpose_b=True) if transpose_a
      else MatMul(grad_product, b, transpose_b=not transpose_b)
    b: >-
      MatMul(grad_product, a, transpose_a=True, transpose_b=transpose_a) if transpose_b
      else MatMul(a, grad_product, transpose_a=not transpose_a)
  examples:
    - inputs: {a: [[1, 2, 3], [4, 5, 6]], b: [[1], [0], [2]]}
      outputs: {product: [[7], [16]]}
    - inputs: {a: [[1, 2, 3], [4, 5, 6]], b: [[1, 0, 2]]}
      options: {transpose_b: true}
      outputs: {product: [[7], [16]]}

- op: BatchMatMulV2
  class: BatchMatMul
  group: train
  summary: Multiply batches of matrices.
  description: >-
    The leading axes broadcast. Each product is computed as by `MatMul`, and a batch times one
    matrix is a single product.
  attrs: {T: number}
  inputs:
    x: {type: T, doc: "The left matrices, in the last two axes."}
    y: {type: T, doc: "The right matrices, in the last two axes."}
  options:
    adj_x: {type: bool, default: false, doc: Whether to transpose each matrix of `x` first.}
    adj_y: {type: bool, default: false, doc: Whether to transpose each matrix of `y` first.}
  outputs:
    output:
      type: T
      doc: The matrix products.
      shape: opwright.opdefs.linalg.mat_mul:batch_mat_mul_shape
  facts: {apart: [...]}
  python: opwright.opdefs.linalg.mat_mul:multiply
  gradient:
    x: opwright.opdefs.linalg.gradients:batch_mat_mul_x
    y: opwright.opdefs.linalg.gradients:batch_mat_mul_y
  examples:
    - inputs: {x: [[[1, 2]], [[3, 4]]], y: [[1], [10]]}
      outputs: {output: [[[21]], [[43]]]}
