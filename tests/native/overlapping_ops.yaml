- op: Slide
  summary: A convolution whose steps may be anything, even zero or negative.
  attrs: {T: [float32]}
  inputs: {x: "T[..., h, w, c]", filters: "T[kh, kw, c, o]"}
  options:
    stride: {type: int, default: 1}
    dilation: {type: int, default: 1}
    pad: {type: int, default: 0}
  dims: {oh: h, ow: w}
  outputs: {y: "T[..., oh, ow, o]"}
  kernel: |
    row = arange(oh) * stride + arange(kh) * dilation - pad
    col = arange(ow) + arange(kw) - pad
    y = sum(x[{h: row, w: col}] * filters, kh, kw, c, where=0 <= row < h and 0 <= col < w)

- op: Tapered
  summary: Its windows overlap, but each place in one has its own weight.
  attrs: {T: [float32]}
  inputs: {x: "T[..., t, c]", filters: "T[k, c, o]"}
  outputs: {y: "T[..., t, o]"}
  kernel: |
    source = arange(t) + arange(k)
    y = sum((x[{t: source}] * (arange(k) + 1)) * filters, k, c, where=source < t)
