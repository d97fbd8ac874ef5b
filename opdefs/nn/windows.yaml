# An option that ends in `_w` is for a width that is treated otherwise than the height.
- op: Convolution2d
  group: nn
  summary: Slide a bank of filters over images, with channels on the last axis.
  description: >
    As in other deep-learning libraries, the filters are not flipped. For a signal along one axis,
    give it and the filters a width of 1, and pass `padding_w=0`.
  attrs: {T: float}
  inputs:
    x: &images {type: "T[..., h, w, c]", doc: The images.}
    filters:
      type: T[kh, kw, c, o]
      doc: The weight of each place in the window and each channel, for each output channel.
    bias: {type: "T[o]", default: 0, doc: The offset for each output channel.}
  options:
    stride: {type: int, default: 1, minimum: 1, doc: The distance between windows.}
    padding: &padding
      {type: int, default: 0, minimum: 0, doc: How far windows reach beyond each edge.}
    dilation: &dilation
      {type: int, default: 1, minimum: 1, doc: The distance between a window's elements.}
    stride_w: &stride_w
      {type: int, default: 0, minimum: 0, doc: "The stride along the width, or 0 for `stride`."}
    padding_w: &padding_w
      {type: int, default: -1, minimum: -1, doc: "The padding of the width, or -1 for `padding`."}
    dilation_w: &dilation_w
      type: int
      default: 0
      minimum: 0
      doc: The dilation along the width, or 0 for `dilation`.
  dims:
    sw: stride_w if stride_w > 0 else stride
    pw: &pw padding_w if padding_w >= 0 else padding
    dw: &dw dilation_w if dilation_w > 0 else dilation
    oh: (h + 2 * padding - dilation * (kh - 1) - 1) // stride + 1
    ow: &ow (w + 2 * pw - dw * (kw - 1) - 1) // sw + 1
  outputs:
    y: {type: "T[..., oh, ow, o]", doc: The weighted sums. Padding counts as zero.}
  requires: [kh >= 1, kw >= 1]
  kernel: |
    row = arange(oh) * stride + arange(kh) * dilation - padding
    col = arange(ow) * sw + arange(kw) * dw - pw
    y = sum(x[{h: row, w: col}] * filters, kh, kw, c, where=0 <= row < h and 0 <= col < w) + bias
  examples:
    - inputs:
        x: &image [[[1.0], [2.0], [3.0]], [[4.0], [5.0], [6.0]]]
        filters: [[[[1.0]], [[10.0]]]]
        bias: [0.5]
      outputs: {y: [[[21.5], [32.5]], [[54.5], [65.5]]]}
    - inputs: {x: *image, filters: [[[[1.0]], [[10.0]]]]}
      options: {stride: 2, padding_w: 1}
      outputs: {y: [[[10.0], [32.0]]]}

- op: MaxPool2d
  group: nn
  summary: Take the greatest value in each window of an image, with channels on the last axis.
  description: >
    Padding is never the greatest, and NaN always is. Equal greatest values share the gradient.
  attrs: &pool_attrs
    T: float
    size: {type: int, minimum: 1, doc: The number of elements along each side of a window.}
  inputs: {x: *images}
  options:
    stride: &pool_stride
      {type: int, default: 0, minimum: 0, doc: "The distance between windows, or 0 for their size."}
    padding: *padding
    dilation: *dilation
    size_w: &size_w
      {type: int, default: 0, minimum: 0, doc: "The size along the width, or 0 for `size`."}
    stride_w: *stride_w
    padding_w: *padding_w
    dilation_w: *dilation_w
  dims:
    <<: &pool_dims
      kh: size
      kw: size_w if size_w > 0 else size
      sh: stride if stride > 0 else kh
      sw: stride_w if stride_w > 0 else stride if stride > 0 else kw
      pw: *pw
    dw: *dw
    oh: (h + 2 * padding - dilation * (kh - 1) - 1) // sh + 1
    ow: *ow
  outputs:
    y: {type: "T[..., oh, ow, c]", doc: The greatest values.}
  requires: &within_half [padding <= kh // 2, pw <= kw // 2]
  kernel: |
    row = arange(oh) * sh + arange(kh) * dilation - padding
    col = arange(ow) * sw + arange(kw) * dw - pw
    y = amax(x[{h: row, w: col}], kh, kw, where=0 <= row < h and 0 <= col < w)
  examples:
    - {inputs: {x: *image}, options: {size: 2}, outputs: {y: [[[5.0]]]}}
    - inputs: {x: *image}
      options: {size: 2, padding: 1}
      outputs: {y: [[[1.0], [3.0]], [[4.0], [6.0]]]}

- op: AvgPool2d
  group: nn
  summary: Take the mean of each window of an image, with channels on the last axis.
  attrs: *pool_attrs
  inputs: {x: *images}
  options:
    stride: *pool_stride
    padding: *padding
    count_include_pad:
      type: bool
      default: true
      doc: Whether padding counts as zeros, as in PyTorch, or is left out, as in TensorFlow.
    size_w: *size_w
    stride_w: *stride_w
    padding_w: *padding_w
  dims:
    <<: *pool_dims
    oh: (h + 2 * padding - kh) // sh + 1
    ow: (w + 2 * pw - kw) // sw + 1
  outputs:
    y: {type: "T[..., oh, ow, c]", doc: The means.}
  requires: *within_half
  functions:
    counted(start, length, whole): >
      cast(length if count_include_pad else min(start + length, whole) - max(start, 0), T_compute)
  kernel: |
    top, left = arange(oh) * sh - padding, arange(ow) * sw - pw
    row, col = top + arange(kh), left + arange(kw)
    total = sum(x[{h: row, w: col}], kh, kw, where=0 <= row < h and 0 <= col < w)
    y = total / (counted(top, kh, h) * counted(left, kw, w))
  examples:
    - {inputs: {x: *image}, options: {size: 2}, outputs: {y: [[[3.0]]]}}
    - inputs: {x: *image}
      options: {size: 2, padding: 1, count_include_pad: false}
      outputs: {y: [[[1.0], [2.5]], [[4.0], [5.5]]]}
