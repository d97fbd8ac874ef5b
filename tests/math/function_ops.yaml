- op: Floats
  summary: Each function that has no built-in op.
  attrs: {T: float64}
  inputs: {x: T, z: T}
  outputs: {exp2: T, log2: T, tan: T, asin: T, acos: T, atan: T, atan2: T, sinh: T, cosh: T, erfc: T,
            lgamma: T, digamma: T, isinf: bool, held: T}
  kernel: |
    exp2, log2, tan, asin, acos, atan = exp2(x), log2(x), tan(x), asin(x), acos(x), atan(x)
    atan2, sinh, cosh, erfc, lgamma = atan2(x, z), sinh(x), cosh(x), erfc(x), lgamma(x)
    digamma, isinf, held = digamma(stop_gradient(x)), isinf(x), x * stop_gradient(x)

- op: Bits
  summary: Each operator on bits.
  attrs: {T: int}
  inputs: {a: T, b: T}
  outputs: {both: T, either: T, one: T, left: T, right: T}
  kernel: both, either, one, left, right = a & b, a | b, a ^ b, a << b, a >> b

- op: Blocks
  summary: A condition that uses the functions.
  attrs: {width: {type: int}}
  inputs: {x: float32}
  outputs: {y: float32}
  requires: [width & (width - 1) == 0, lgamma(width) < 20]
  kernel: y = x * log2(width)

- op: Noise
  summary: Uniform numbers along one axis and along two, in two dtypes.
  attrs: {m: {type: int}, n: {type: int}}
  inputs: {seed: "int64[]"}
  outputs: {line: "float32[n]", grid: "float32[m, n]", wide: "float64[m, n]"}
  kernel: line, grid, wide = uniform(seed, n), uniform(seed, m, n), uniform(seed, m, n)
