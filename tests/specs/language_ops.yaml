# What the kernel language can say and the built-in ops do not.
- op: Describe
  summary: Outputs of three types and two levels.
  attrs: {T: float}
  inputs: {x: "T[..., n]"}
  outputs: {centred: "T[..., n]", is_high: "bool[..., n]", count: "int32[...]", spread: "T[...]"}
  kernel: |
    centred = x - mean(x)
    is_high = x > 2
    count = cast(sum(is_high), int32)
    spread = amax(x) - amin(x)
  examples:
    - inputs: {x: [[1.0, 2.0, 6.0], [4.0, 4.0, 4.0]]}
      outputs:
        centred: [[-2.0, -1.0, 3.0], [0.0, 0.0, 0.0]]
        is_high: [[false, false, true], [true, true, true]]
        count: [1, 3]
        spread: [5.0, 0.0]

- op: Votes
  summary: Bools as numbers.
  inputs: {a: bool, b: bool}
  outputs: {total: uint8, difference: int8, differ: bool}
  kernel: total, difference, differ = a + b, a - b, a != b
  examples:
    - inputs: {a: [false, false, true, true], b: [false, true, false, true]}
      outputs: {total: [0, 1, 1, 2], difference: [0, -1, 1, 0], differ: [false, true, true, false]}

- op: Narrow
  summary: Each step wraps, although C would promote it to int.
  attrs: {T: [int8, uint8, int16, uint16]}
  inputs: {a: T, b: T}
  outputs: {half: T, square: T, size: T, below: bool}
  kernel: half, square, size, below = (a + b) // 2, a * a, abs(-a), a < 1000
  examples:
    - inputs: {a: [100, -128], b: [100, -1]}
      outputs: {half: [-28, 63], square: [16, 0], size: [100, -128], below: [true, true]}
    - inputs: {a: [65535], b: [3]}
      outputs: {half: [1], square: [1], size: [1], below: [false]}

- op: DivMod
  summary: Python's division.
  attrs: {T: [int32, int64, int8, uint8, float32, float64]}
  inputs: {a: T, b: T}
  outputs: {quotient: T, rest: T}
  kernel: quotient, rest = a // b, a % b
  examples:
    - inputs: {a: [7, -7, 7, -2147483648], b: [2, 2, -2, -1]}
      options: {T: int32}
      outputs: {quotient: [3, -4, -4, -2147483648], rest: [1, 1, -1, 0]}
    - inputs: {a: [-9223372036854775808], b: [-1]}
      outputs: {quotient: [-9223372036854775808], rest: [0]}
    - inputs: {a: [7.5, -7.5, 1.0, 1.0, -1.0], b: [2.0, 2.0, 0.1, 0.0, inf]}
      outputs: {quotient: [3.0, -4.0, 9.0, inf, -1.0], rest: [1.5, 0.5, 0.1, nan, inf]}

- op: Guarded
  summary: A fault in a branch that is not taken is none.
  attrs: {T: [int32, int8]}
  inputs: {a: T, b: T}
  outputs: {quotient: T, power: T}
  kernel: |
    quotient = a // b if b * b > 0 else -1
    power = 0 if b < 0 else a ** b
  examples:
    - inputs: {a: [7, 7, 2], b: [0, -2, 5]}
      outputs: {quotient: [-1, -4, 0], power: [1, 0, 32]}

- op: Power
  summary: An unguarded integer power.
  inputs: {a: int32, b: int32}
  outputs: {y: int32}
  kernel: y = a ** b

- op: Shrink
  summary: An update that can fault.
  attrs: {T: index}
  inputs: {value: ref T, steps: ref T, divisor: T}
  variants: [sparse]
  kernel: |
    steps += 1
    value //= divisor

- op: CountDown
  summary: An update that divides by its own state.
  inputs: {left: ref int32, share: ref int32, total: int32}
  variants: [sparse]
  kernel: |
    share = total // left if left != 0 else 0
    left -= 1

- op: Casts
  summary: Casts to integers truncate and saturate.
  attrs: {T: [float32, float64]}
  inputs: {x: T}
  outputs: {small: int8, unsigned: uint32, large: int64, truth: bool}
  kernel: |
    small, unsigned = cast(x, int8), cast(x, uint32)
    large, truth = cast(x, int64), cast(x, bool)
  examples:
    - inputs: {x: [nan, inf, -inf, -1.9, 0.0, 300.5, 1.0e19]}
      outputs:
        small: [0, 127, -128, -1, 0, 127, 127]
        unsigned: [0, 4294967295, 0, 0, 0, 300, 4294967295]
        large: [0, 9223372036854775807, -9223372036854775808, -1, 0, 300, 9223372036854775807]
        truth: [true, true, true, true, false, true, true]

- op: Pool
  summary: A string option.
  attrs: {T: [float32, float64]}
  inputs: {x: "T[..., n]"}
  options: {how: {type: string, default: sum, choices: [sum, max, "mean*/"]}}
  outputs: {y: "T[...]"}
  kernel: y = sum(x) if how == "sum" else amax(x) if how == "max" else mean(x)
  examples:
    - {inputs: {x: [1.0, 2.0, 6.0]}, outputs: {y: 9.0}}
    - {inputs: {x: [1.0, 2.0, 6.0]}, options: {how: max}, outputs: {y: 6.0}}
    - {inputs: {x: [1.0, 2.0, 6.0]}, options: {how: "mean*/"}, outputs: {y: 3.0}}

- op: Grey
  summary: A literal dimension.
  attrs: {T: [float32, float64]}
  inputs: {pixels: "T[..., 3]", weights: "T[3]"}
  outputs: {y: "T[...]"}
  kernel: y = sum(pixels * weights)
  examples:
    - inputs: {pixels: [[4.0, 2.0, 8.0], [0.0, 1.0, 0.0]], weights: [0.25, 0.5, 0.25]}
      outputs: {y: [4.0, 0.5]}

- op: Thermometer
  summary: A dimension that an option gives.
  inputs: {level: "int32[...]"}
  options: {depth: {type: int, default: 3}}
  outputs: {y: "bool[..., depth]"}
  requires: [0 <= level <= depth]
  kernel: y = arange(depth) < level
  examples:
    - {inputs: {level: [0, 2]}, outputs: {y: [[false, false, false], [true, true, false]]}}
    - {inputs: {level: 1}, options: {depth: 2}, outputs: {y: [true, false]}}

- op: Outer
  summary: Inputs that each lack an axis.
  attrs: {T: [float32, float64]}
  inputs: {a: "T[..., m]", b: "T[..., n]"}
  outputs: {y: "T[..., m, n]", rows: "T[..., m]"}
  kernel: |
    y = a * b
    rows = sum(y) / m
  examples:
    - inputs: {a: [1.0, 2.0], b: [3.0, 4.0, 5.0]}
      outputs: {y: [[3.0, 4.0, 5.0], [6.0, 8.0, 10.0]], rows: [6.0, 12.0]}

- op: RowStep
  summary: State per row.
  attrs: {T: float}
  inputs: {weights: "ref T[..., n]", seen: "ref T[...]", grad: "T[..., n]", lr: "T[]"}
  variants: [sparse]
  kernel: |
    seen += mean(grad * grad)
    weights -= lr * grad / sqrt(seen)
  examples:
    - inputs: {weights: [[1.0, 1.0]], seen: [11.0], grad: [[1.0, 3.0]], lr: 2.0}
      outputs: {weights: [[0.5, -0.5]], seen: [16.0]}

- op: Turn
  summary: Arguments beyond the vectorised range, beside ordinary ones.
  attrs: {T: [float32, float64]}
  inputs: {x: T}
  outputs: {sine: T, cosine: T}
  kernel: sine, cosine = sin(x), cos(x)
  examples:
    - inputs: {x: [0.5, 1.0e22, -1.0e10, inf]}
      outputs:
        sine: [0.479425538604, -0.852200849767, 0.487506025088, nan]
        cosine: [0.877582561890, 0.523214785395, 0.873119622677, nan]

- op: Narrowed
  summary: Casts to narrower floats, and back.
  attrs: {T: [float32, float64, int32, int64, uint64]}
  inputs: {x: T}
  outputs: {half: float64, brain: float64, single: float64}
  kernel: half, brain, single = cast(x, float16), cast(x, bfloat16), cast(x, float32)

- op: RoundedSteps
  summary: Casts to a type variable, of an element, an option and a constant.
  attrs: {T: float}
  inputs: {x: T}
  options: {rate: {type: float, default: 0.1}}
  outputs: {lost: float64, kept: float64, of_option: float64, of_constant: float64}
  requires: ["cast(rate, T) != 0"]
  kernel: |
    lost, kept = cast(x + 1, T) - x, cast(x + 1, T_compute) - x
    of_option, of_constant = cast(rate, T), cast(0.1 if x > 0 else 0.3, T)

- op: RoundedPair
  summary: Two scalars that go to float32 and back, side by side.
  inputs: {x: float64, a: "float64[]", b: "float64[]"}
  outputs: {y: float64}
  kernel: y = x * cast(a, float32) + cast(b, float32)
