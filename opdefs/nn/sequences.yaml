- op: Attention
  group: nn
  summary: Average the values for each query, weighted by the softmax of its products with the keys.
  description: >
    The matrix of all scores is never stored. Heads are one of the leading axes, and those
    broadcast, so several heads of queries can share their keys and values. A query that sees no
    key gives zeros. What a query does not see cannot reach it, even if it is NaN.
  attrs: {T: float}
  inputs:
    query: {type: "T[..., m, d]", doc: The queries.}
    key: {type: "T[..., n, d]", doc: The keys.}
    value: {type: "T[..., n, e]", doc: The value for each key.}
    key_mask:
      type: bool[..., n]
      default: true
      doc: >
        Which keys may be seen; false for padding. Beside keys of shape `[batch, heads, n, d]`, a
        mask for each example has the shape `[batch, 1, n]`.
  options:
    causal: {type: bool, default: false, doc: Whether a query sees no key after its own position.}
    offset:
      type: int
      default: 0
      doc: >
        With `causal`, the position of the first query among the keys. Where earlier keys have been
        cached, it is `n - m`.
    scale: {type: float, default: 0, doc: "The factor of the products, or 0 for `1 / sqrt(d)`."}
  outputs:
    y: {type: "T[..., m, e]", doc: The weighted mean for each query.}
  requires: [isfinite(scale), causal or offset == 0]
  kernel: |
    score = sum(query * key, d) * (scale if scale != 0 else rsqrt(max(d, 1)))
    seen = arange(n) <= arange(m) + (clip(offset, -m, n) if causal else n) and key_mask
    weight = exp(score - stop_gradient(amax(score, n, where=seen)))
    y = sum(weight / sum(weight, n, where=seen) * value, n, where=seen)
  examples:
    - inputs: &attended {query: [[0.0], [1.0]], key: [[0.0], [1.0]], value: [[2.0], [4.0]]}
      outputs: {y: [[3.0], [3.46211716]]}
    - inputs: {<<: *attended, key_mask: [false, true]}
      options: {causal: true}
      outputs: {y: [[0.0], [4.0]]}

- op: Rope
  group: nn
  summary: Rotate pairs of channels by angles that depend on the position (rotary embedding).
  description: >
    With `r` angles for each position, channel `j` is paired with `j + r`. Channels from `2 * r` on
    stay as they are. To pair neighbours instead, reshape `x` to `[..., t * r, 2]` and the angles to
    `[t * r, 1]`.
  attrs: {T: float}
  inputs:
    x: {type: "T[..., t, d]", doc: The queries or keys at each position.}
    cosine: {type: "T[..., t, r]", doc: The cosine of the angle for each position and pair.}
    sine: {type: "T[..., t, r]", doc: The sine of that angle.}
  outputs:
    y: {type: "T[..., t, d]", doc: The rotated channels.}
  requires: [2 * r <= d]
  kernel: |
    j = arange(d)
    if j < r:
        y = x * cosine[{r: j}] - x[{d: j + r}] * sine[{r: j}]
    elif j < 2 * r:
        y = x * cosine[{r: j - r}] + x[{d: j - r}] * sine[{r: j - r}]
    else:
        y = x
  examples:
    - inputs: {x: [[1.0, 2.0, 3.0, 4.0, 5.0]], cosine: [[0.0, 1.0]], sine: [[1.0, 0.0]]}
      outputs: {y: [[-3.0, 2.0, 1.0, 4.0, 5.0]]}

- op: CausalConv
  group: nn
  summary: Convolve each channel with its own past.
  description: Steps before the first count as zero.
  attrs: {T: float}
  inputs:
    x: {type: "T[..., t, c]", doc: "The sequences, with channels on the last axis."}
    filters: {type: "T[k, c]", doc: "Each channel's weights. The last is for the present step."}
    bias: {type: "T[c]", default: 0, doc: The offset for each channel.}
  options:
    silu: {type: bool, default: false, doc: "Whether `Silu` follows, as in Mamba."}
  outputs:
    y: {type: "T[..., t, c]", doc: The filtered sequences.}
  functions:
    swish(z): (z if z > 0 else 0) if abs(z) > 800 else z * sigmoid(z)
  kernel: |
    source = arange(t) + arange(k) - (k - 1)
    total = sum(x[{t: source}] * filters, k, where=source >= 0) + bias
    y = swish(total) if silu else total
  examples:
    - inputs: {x: [[1.0], [2.0], [3.0]], filters: [[10.0], [1.0]], bias: [0.5]}
      outputs: {y: [[1.5], [12.5], [23.5]]}
    - inputs: {x: [[-1.0], [3.0]], filters: [[1.0], [1.0]]}
      options: {silu: true}
      outputs: {y: [[-0.268941421], [1.76159416]]}

- op: SelectiveScan
  group: nn
  summary: Run the state-space recurrence of Mamba.
  description: >
    Each of `d` channels has a state of `s` numbers. The states of all steps are never stored, not
    even for the gradient. To go on with a sequence, pass `last` as the next call's `initial`.
  attrs: {T: float}
  inputs:
    u: {type: "T[..., t, d]", doc: "The sequences, with channels on the last axis."}
    dt: {type: "T[..., t, d]", doc: "The length of each step, usually from a softplus."}
    a: {type: "T[d, s]", doc: "The rate at which each state grows, usually negative."}
    b: {type: "T[..., t, s]", doc: How much of the input each state takes in.}
    c: {type: "T[..., t, s]", doc: How much of each state the output takes.}
    skip: {type: "T[d]", default: 0, doc: "How much of the input the output takes: Mamba's D."}
    initial: {type: "T[..., d, s]", default: 0, doc: The state before the first step.}
  outputs:
    y: {type: "T[..., t, d]", doc: The output of each step.}
    last: {type: "T[..., d, s]", doc: The state after the last step.}
  kernel: |
    h = initial
    for i in arange(t):
        h = exp(dt * a) * h + dt * u * b
        y = sum(h * c, s) + skip * u
    last = h
  examples:
    - inputs:
        u: [[1.0], [2.0]]
        dt: [[1.0], [0.5]]
        a: [[-2.0]]
        b: [[1.0], [3.0]]
        c: [[2.0], [1.0]]
        skip: [10.0]
      outputs: {y: [[12.0], [23.3678794]], last: [[3.36787944]]}
