# Ops whose gradients go wrong in interesting ways. Most are float64 only, to compile fast.
- &map
  op: SafeSqrt
  summary: The square root, or zero.
  inputs: {x: float64}
  outputs: {y: float64}
  kernel: y = sqrt(x) if x > 0 else 0
- {<<: *map, op: Square, kernel: y = x ** 2}
- {<<: *map, op: Magnitude, kernel: y = abs(x)}
- {<<: *map, op: Floored, kernel: "y = max(log(max(x, 0)), -1)"}
- <<: *map
  op: Nested
  kernel: |
    root = sqrt(x)
    if x > 0:
      if x > 1:
        y = log(root - 1)
      else:
        y = root
    else:
      y = sqrt(-x) if x < 0 else 0
- <<: *map
  op: Mish
  attrs: {T: [float32, float64]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = x * tanh(softplus(x))
- &pair
  op: Larger
  summary: The larger of two.
  inputs: {a: float64, b: float64}
  outputs: {y: float64}
  kernel: y = max(a, b)
- {<<: *pair, op: Times, kernel: y = a * b}
- {<<: *pair, op: Power, kernel: y = a ** b}
- {<<: *pair, op: Frozen, kernel: y = a * b, gradient: {b: none}}

- &reduction
  op: RowMax
  summary: One value for each row.
  inputs: {x: "float64[..., n]"}
  outputs: {y: "float64[...]"}
  kernel: y = amax(x)
- {<<: *reduction, op: RootSum, kernel: y = sum(sqrt(x) if x > 0 else 0)}
- <<: *reduction
  op: HalfRowMax
  attrs: {T: [float16, float32]}
  inputs: {x: "T[..., n]"}
  outputs: {y: "T[...]"}
  kernel: y = amax(exp(x))
- &rows
  op: Normalize
  summary: Each row over its length, or zeros.
  inputs: {x: "float64[..., n]"}
  outputs: {y: "float64[..., n]"}
  kernel: |
    length = sqrt(sum(x * x))
    y = x / length if length > 0 else 0
- {<<: *rows, op: PositiveShare, kernel: y = x / sqrt(sum(x)) if x > 0 else 0}
- <<: *rows
  op: Affine
  inputs: {x: "float64[..., n]", gain: "float64[n]", shift: "float64[...]", scale: "float64[]"}
  kernel: y = (x * gain + shift * shift) * scale
- op: Outer
  summary: The outer product.
  inputs: {a: "float64[..., m]", b: "float64[..., n]"}
  outputs: {y: "float64[..., m, n]"}
  kernel: y = a * b
- op: OuterSum
  summary: Every sum of an element of each.
  inputs: {a: "float64[..., m]", b: "float64[..., n]"}
  outputs: {y: "float64[..., m, n]"}
  kernel: y = a + b
- op: ShiftRows
  summary: Adds a vector to each row of its matrix.
  inputs: {a: "float64[..., m, n]", b: "float64[..., n]"}
  outputs: {y: "float64[..., m, n]"}
  kernel: y = a + b
- op: Ramp
  summary: Multiples of a step.
  attrs: {n: {type: int, doc: How many.}}
  inputs: {step: float64}
  outputs: {y: "float64[..., n]"}
  kernel: y = step * arange(n)
- op: Both
  summary: Two results.
  attrs: {U: [float64, int32]}
  inputs: {x: float64}
  outputs: {twice: float64, root: U}
  kernel: |
    twice = 2 * x
    root = cast(sqrt(x), U)
- &scaled
  op: Scaled
  summary: A multiple.
  attrs: {T: [float16, float32]}
  inputs: {x: T, by: "T[]"}
  outputs: {y: T}
  kernel: y = x * by
- {<<: *scaled, op: ScaledByOps, gradient: {x: "Identity(grad_y) * by", by: none}}

- <<: *map
  op: Rounded
  options: {limit: {type: float, default: 1, doc: Where the gradient stops.}}
  kernel: y = round(x)
  gradient: {x: grad_y if abs(x) <= limit else 0}
- {<<: *pair, op: Composed, kernel: y = a * b, gradient: {a: "Times(grad_y, b)"}}
# Shadows a built-in op: a call by name must find it, and the `-` operator must not.
- {<<: *map, op: Neg, kernel: y = 10 * x}
- {<<: *map, op: Shadowed, kernel: y = x, gradient: {x: -Neg(grad_y)}}
- &host
  op: Unlisted
  summary: A product that Python computes.
  inputs: {a: float64, b: float64}
  outputs: {y: float64}
  python: gradient_hosts:multiply
  gradient: {a: grad_y * b}
- {<<: *host, op: Hosted, gradient: {a: "gradient_hosts:gradient", b: none}}
- op: Swap
  summary: A list, backwards.
  inputs: {xs: list(float64)}
  outputs: {ys: {type: list(float64), shape: "gradient_hosts:swapped_shapes"}}
  python: gradient_hosts:swap
  gradient: {xs: "gradient_hosts:gradient"}
- op: Halve
  summary: Half, in C.
  inputs: {x: float64}
  outputs: {y: float64}
  c: for (int64_t i = 0; i < x_size; i++) y[i] = x[i] / 2;
