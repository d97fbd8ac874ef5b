# Names and prose that mean something to YAML, Python, C, Jinja or Markdown.
---
op: Awkward
summary: 'Ends a comment */ and """ a string, in \nu {{ 6*7 }} ways, 日本語 and "quotes"'
attrs: &types {T: [float64]}
inputs:
  lambda: &plain {type: T, doc: 'Its doc ends in a backslash \'}
  in: *plain
  double: *plain
  restrict: {<<: *plain, doc: on}
  i: *plain
  n: *plain
  scope: *plain
  y1: *plain
  NAN: "T[]"
  learningRate: "T[]"
options:
  tiny: {type: float, default: 3e-9}
  huge: {type: float, default: inf}
  zero: {type: int, default: 0}
  isOn: {type: bool, default: false}
  sizes: {type: list(int), default: []}
  mode: {type: string, default: no, choices: [on, off, no, '*/"??/']}
  shape: {type: float, default: 1e-7}
outputs: {size: T, p: T, self: bool}
requires: [NAN > 0, learning_rate > 0]
kernel: |
  # Comments are free: */ """
  I = lambda + 2 * in + 4 * double + 8 * restrict
  int = 16 * i + 32 * n + 64 * scope + 128 * y1
  size = (I + int) * NAN * learningRate
  p = min(lambda_ * tiny, huge) + zero if not is_on and mode != '*/"??/' else shape
  self = mode == "no"
---
- op: Options
  group: class
  summary: off
  attrs: *types
  inputs: {double: "T[n]", in: "T[]", y1: "T[]", i: "T[]"}
  outputs: {NAN: "T[n]"}
  c: |
    for (int64_t k = 0; k < n; k++) nan[k] = double_[k] + *in_ + *y1 + *i;
