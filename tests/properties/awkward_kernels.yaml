- op: MacroTypes
  summary: Its type variables are named after C macros.
  attrs: {NAN: [float32], INT8_MAX: [int32], FAIL: [float16]}
  inputs: {x: "NAN[]", k: "INT8_MAX[]", h: "FAIL[]"}
  outputs: {y: "NAN[]"}
  c: |
    if (*k > INT8_MAX) FAIL("k is too large");
    const NAN_ sum = *x + (NAN_)*k + FAIL__load(*h);
    *y = *k < 0 ? NAN : sum;
- op: Idle
  summary: An update that never writes its state.
  attrs: {T: [float32]}
  inputs: {state: ref T, grad: T}
  kernel: pass
  variants: [sparse]
- op: Decided
  summary: Comparisons of which the types alone decide all but the last three.
  inputs: {a: int8, u: uint8, m: bool}
  outputs: {bits: int64}
  kernel: |
    bits = (a <= 127) + 2 * (a < -128) + 4 * (u != 300) + 8 * (u > -1) + 16 * (a == a)
    bits += 32 * (m > 1) + 64 * (cast(u, int32) < 256) + 128 * (255 < u)
    bits += 256 * (a < 127) + 512 * (cast(a, uint8) > 127) + 1024 * (u > a)
- op: Sawtooth
  summary: Near zero, its jumps are closer together than the steps of a finite difference.
  attrs: {T: [float32]}
  inputs: {x: T}
  outputs: {y: T}
  kernel: y = 1 % x
  examples:
    - {inputs: {x: [0.1372, 0.3]}, outputs: {y: [0.0396, 0.1]}}
- op: Scale
  summary: Its scalar comes last, and may be wider than its tensor.
  attrs: {T: [bfloat16, float32]}
  inputs: {x: T, by: "T[]"}
  outputs: {y: T}
  kernel: y = x * by
