op: ApplyFtrlWarmStart
group: train
summary: Set `linear` so that FTRL solves for the weights that it is given.
description: >
  FTRL computes each weight from `linear`, so its first step forgets weights that were trained in
  another way. Run this before each step to keep them. It acts only where `linear` is zero: there a
  weight of FTRL's own is zero too, and stays so.
attrs: {T: float}
inputs:
  var: {type: ref T, doc: The weights to keep. They are only read.}
  accum: {type: ref T, doc: The sum of all squared gradients so far. It is only read.}
  linear: {type: ref T, doc: The `linear` of `ApplyFtrl`.}
  lr: {type: "T[]", doc: The learning rate.}
  l1: {type: "T[]", doc: The strength of the L1 penalty.}
  l2: {type: "T[]", doc: The strength of the L2 penalty.}
  lr_power: {type: "T[]", doc: Each weight's rate is `lr` times `accum` to this power.}
requires: [lr > 0]
variants: [sparse]
kernel: |
  slowdown = sqrt(accum) if lr_power == -0.5 else pow(accum, -lr_power)
  if linear == 0:
      linear = -var * (slowdown / lr + 2 * l2) - l1 * sign(var)
examples:
  - inputs:
      var: [1.0, 0.0, 1.0]
      accum: [4.0, 4.0, 4.0]
      linear: [0.0, 0.0, 3.0]
      lr: 0.5
      l1: 1.0
      l2: 0.5
      lr_power: -0.5
    outputs: {var: [1.0, 0.0, 1.0], accum: [4.0, 4.0, 4.0], linear: [-6.0, 0.0, 3.0]}
