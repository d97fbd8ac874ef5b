- op: Softmax
  summary: Turn each row of scores into probabilities.
  <<: &of_logits
    group: nn
    description: >
      Large scores do not overflow, and -inf masks a class out. A row that holds NaN or +inf, or
      nothing but -inf, gives NaN.
    attrs: {T: float}
    inputs:
      logits: &logits
        type: T[..., n]
        doc: The scores, with one class at each position of the last axis.
  outputs:
    softmax: {type: "T[..., n]", doc: The probabilities. Each row sums to 1.}
  kernel: |
    weight = exp(logits - amax(logits))
    softmax = weight * (1 / sum(weight))
  gradient:
    logits: softmax * (grad_softmax - sum(grad_softmax * softmax))
  examples:
    - inputs: {logits: [[0.0, 1.0], [1000.0, 1000.0]]}
      outputs: {softmax: [[0.268941421, 0.731058579], [0.5, 0.5]]}

- op: LogSoftmax
  summary: Turn each row of scores into the logarithms of probabilities.
  <<: *of_logits
  outputs:
    logsoftmax: {type: "T[..., n]", doc: "The logarithms, accurate even for a tiny probability."}
  kernel: |
    shifted = logits - amax(logits)
    logsoftmax = shifted - log(sum(exp(shifted)))
  gradient:
    logits: grad_logsoftmax - exp(logsoftmax) * sum(grad_logsoftmax)
  examples:
    - inputs: {logits: [[0.0, 1.0], [0.0, 1000.0]]}
      outputs: {logsoftmax: [[-1.31326169, -0.313261688], [-1000.0, 0.0]]}

- op: SoftmaxCrossEntropyWithLogits
  group: nn
  summary: Measure how far each row's softmax is from a target distribution.
  description: >
    A class whose label is zero adds nothing to the loss, even if its score is -inf. The gradient is
    the loss's true one, so it equals `backprop` only where a row's labels sum to 1.
  attrs: {T: float}
  inputs:
    features: *logits
    labels: {type: "T[..., n]", doc: The target probability of each class.}
  outputs:
    loss: &loss {type: "T[...]", doc: "The cross-entropy of each row, in nats."}
    backprop: {type: "T[..., n]", doc: The softmax less the labels.}
  broadcast: to_largest
  functions: &through_softmax
    through_softmax(p, grad): p * (grad - sum(grad * p))
  kernel: |
    shifted = features - amax(features)
    weight = exp(shifted)
    total = sum(weight)
    surprise = log(total) - shifted
    loss = sum(0 if labels == 0 and surprise == inf else labels * surprise)
    backprop = weight * (1 / total) - labels
  gradient:
    features: >
      grad_loss * (backprop + (backprop + labels) * (sum(labels) - 1))
      + through_softmax(backprop + labels, grad_backprop)
  examples:
    - inputs: {features: [[0.0, 0.0, -inf]], labels: [[0.25, 0.75, 0.0]]}
      outputs: {loss: [0.693147181], backprop: [[0.25, -0.25, 0.0]]}

- op: SparseSoftmaxCrossEntropyWithLogits
  group: nn
  summary: Measure how far each row's softmax is from its one true class.
  description: A score of -inf masks a class out. A label that names no class is an error.
  attrs: {T: float, Tlabels: index}
  inputs:
    features: *logits
    labels: &classes {type: "Tlabels[...]", doc: "The true class of each row, counting from 0."}
  outputs:
    loss: *loss
    backprop: {type: "T[..., n]", doc: "The softmax, less 1 at the true class."}
  requires: [0 <= labels < n, n <= 2147483647]
  broadcast: to_largest
  functions: *through_softmax
  kernel: |
    # 32-bit positions vectorise on every instruction set.
    is_label = cast(arange(n), int32) == cast(labels, int32)
    shifted = features - amax(features)
    weight = exp(shifted)
    total = sum(weight)
    loss = log(total) - sum(shifted if is_label else 0)
    target = cast(is_label, T_compute)
    backprop = weight * (1 / total) - target
  gradient:
    features: grad_loss * backprop + through_softmax(backprop + target, grad_backprop)
  examples:
    - inputs: {features: [[0.0, 0.0, -inf]], labels: [1]}
      outputs: {loss: [0.693147181], backprop: [[0.5, -0.5, 0.0]]}

- op: CrossEntropy
  group: nn
  summary: Measure how far each row's softmax is from its one true class, unless it is ignored.
  description: >
    Unlike `SparseSoftmaxCrossEntropyWithLogits`, it gives nothing as large as the scores. Large
    scores do not overflow, and -inf masks a class out. An ignored row has no loss and no gradient,
    whatever its scores are. Any other label that names no class is an error. For PyTorch's mean,
    divide the sum by the number of labels that are not ignored.
  attrs: {T: float, Tlabels: index}
  inputs:
    logits: *logits
    labels: *classes
  options:
    ignore_index: {type: int, default: -100, doc: "The label of rows to ignore, such as padding."}
    label_smoothing:
      type: float
      default: 0
      doc: The share of the target that is spread evenly over all classes.
  outputs:
    loss: *loss
  requires:
    - 0 <= labels < n or labels == ignore_index
    - 0 <= label_smoothing <= 1
    - n <= 2147483647
  broadcast: to_largest
  kernel: |
    shifted = logits - stop_gradient(amax(logits))
    target = sum(shifted if cast(arange(n), int32) == cast(labels, int32) else 0)
    if label_smoothing > 0:
        own = (1 - label_smoothing) * target if label_smoothing < 1 else 0
        target = own + label_smoothing * mean(shifted)
    loss = 0 if labels == ignore_index else log(sum(exp(shifted))) - target
  examples:
    - inputs: {logits: [[0.0, 1.0], [5.0, 7.0]], labels: [1, -100]}
      outputs: {loss: [0.313261688, 0.0]}
    - inputs: {logits: [[0.0, 1.0]], labels: [1]}
      options: {label_smoothing: 0.2}
      outputs: {loss: [0.413261688]}

- op: SigmoidCrossEntropyWithLogits
  group: nn
  summary: Measure how far each element's sigmoid is from a target probability.
  description: Large scores do not overflow, and an infinite one on the right side costs nothing.
  attrs: {T: float}
  inputs:
    labels: {type: T, doc: "The target probabilities, usually 0 or 1."}
    logits: {type: T, doc: The log-odds.}
  outputs:
    loss: {type: T, doc: "The cross-entropy of each element, in nats."}
  broadcast: to_largest
  kernel: |
    miss = 1 - labels if logits > 0 else labels
    loss = (0 if miss == 0 else miss * abs(logits)) + softplus(-abs(logits))
  # The loss is smooth, but the pieces above have corners at zero.
  gradient:
    labels: -grad_loss * logits
    logits: grad_loss * (sigmoid(logits) - labels)
  examples:
    - inputs: {labels: [1.0, 0.0, 1.0], logits: [0.0, 100.0, 2.0]}
      outputs: {loss: [0.693147181, 100.0, 0.126928011]}

- op: SquaredError
  group: nn
  summary: Measure how far each prediction is from its target, by the square of the difference.
  attrs: {T: float}
  inputs:
    labels: {type: T, doc: The targets.}
    predictions: {type: T, doc: The model's values.}
  outputs:
    loss: {type: T, doc: The squared error of each element.}
  broadcast: to_largest
  kernel: loss = (predictions - labels) ** 2
  examples:
    - {inputs: {labels: [1.0, 5.0], predictions: [3.0, 2.0]}, outputs: {loss: [4.0, 9.0]}}
