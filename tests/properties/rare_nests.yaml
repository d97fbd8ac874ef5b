# What few draws find.
- op: Contradicted
  summary: A mask that turns out to be false only when its conditions are put in order.
  attrs: {T: [float64]}
  inputs: {x: "T[m, n]", w: "T[n]"}
  outputs: {y: "T[m]", z: "T[n]"}
  kernel: |
    kept = x > 0
    dropped = not kept
    both = (kept and w > 0) and dropped
    y, z = sum(x, n, where=both), amax(x, m, where=both)
