- op: Relu
  group: nn
  summary: Replace negative values with zero.
  attrs: {T: number}
  inputs: &features
    features: {type: T, doc: The values to activate.}
  outputs:
    activations: {type: T, doc: "The rectified values. NaN stays NaN, and the slope at 0 is 0."}
  kernel: activations = 0 if features <= 0 else features
  examples:
    - {inputs: {features: [-2.0, 0.0, 3.0]}, outputs: {activations: [0.0, 0.0, 3.0]}}

- op: LeakyRelu
  summary: Scale negative values down.
  <<: &activation
    group: nn
    attrs: {T: float}
    inputs: *features
    outputs:
      activations: {type: T, doc: The activated values.}
  options:
    alpha: {type: float, default: 0.2, doc: The slope at zero and below.}
  kernel: activations = features if features > 0 else alpha * features
  examples:
    - {inputs: {features: [-2.0, 3.0]}, outputs: {activations: [-0.4, 3.0]}}

- op: Elu
  summary: Bend negative values smoothly towards -1 (exponential linear unit).
  <<: *activation
  kernel: activations = features if features > 0 else expm1(features)
  examples:
    - {inputs: {features: [-1.0, 3.0]}, outputs: {activations: [-0.632120559, 3.0]}}

- op: Selu
  summary: Apply an exponential linear unit that is scaled to keep mean 0 and variance 1.
  <<: *activation
  kernel: |
    scale, alpha = 1.0507009873554805, 1.6732632423543772
    activations = scale * features if features >= 0 else scale * alpha * expm1(features)
  examples:
    - {inputs: {features: [-1.0, 1.0]}, outputs: {activations: [-1.11133074, 1.05070099]}}

# Far from zero a gate is exactly 0 or 1. The next three ops say so, as multiplying by it would turn
# an infinite input, or its gradient, into NaN.
- op: Gelu
  summary: Weight each value by the chance that a standard normal one is below it.
  description: >
    The exact form is computed from `erf`, so below about -3 its error is small next to the input
    but not next to the tiny result. There it is never positive, and it ends at zero.
  <<: *activation
  options:
    approximate:
      type: bool
      default: false
      doc: Use the tanh approximation, which differs by less than 0.0005.
  kernel: |
    x = features
    if approximate:
        # Half of 1 + tanh(u) is sigmoid(2 * u), which does not cancel for negative x.
        linear, cubic = sqrt(8 / pi), sqrt(8 / pi) * 0.044715
        gate = sigmoid(x * (linear + cubic * (x * x)))
        density = gate * (1 - gate) * (linear + 3 * cubic * (x * x))
    else:
        gate = 0.5 + 0.5 * erf(x * sqrt(0.5))
        density = sqrt(0.5 / pi) * exp(-0.5 * x * x)
    activations = (x if x > 0 else 0) if abs(x) > 40 else x * gate
  # Cheaper than the derived one. Only this reads `density`, the gate's slope.
  gradient:
    features: grad_activations * ((1 if x > 0 else 0) if abs(x) > 40 else gate + x * density)
  examples:
    - {inputs: {features: [-1.0, 2.0]}, outputs: {activations: [-0.158655254, 1.95449974]}}
    - inputs: {features: [-1.0, 2.0]}
      options: {approximate: true}
      outputs: {activations: [-0.158808009, 1.95459769]}

- op: Silu
  summary: Weight each value by its sigmoid (also called swish).
  <<: *activation
  kernel: |
    x = features
    activations = (x if x > 0 else 0) if abs(x) > 800 else x * sigmoid(x)
  examples:
    - {inputs: {features: [-1.0, 2.0]}, outputs: {activations: [-0.268941421, 1.76159416]}}

- op: SwiGlu
  group: nn
  summary: Multiply each value by the `Silu` of its gate.
  attrs: {T: float}
  inputs:
    gate: {type: T, doc: The values to activate.}
    up: {type: T, doc: The values to multiply by them.}
  outputs:
    y: {type: T, doc: The products.}
  kernel: y = ((gate if gate > 0 else 0) if abs(gate) > 800 else gate * sigmoid(gate)) * up
  examples:
    - {inputs: {gate: [-1.0, 2.0], up: [10.0, 1.0]}, outputs: {y: [-2.68941421, 1.76159416]}}

- op: Mish
  summary: Weight each value by `tanh(softplus(x))`.
  description: The weight is a ratio of polynomials in `exp(x)`, so it takes just one exponential.
  <<: *activation
  kernel: |
    x = -800 if features < -800 else features
    e = exp(x)
    top = e * (e + 2)
    gate = top / (top + 2)
    activations = x if x > 21 else x * gate
  # The quotient rule would subtract two nearly equal terms.
  gradient:
    features: grad_activations * (1 if x > 21 else gate + 4 * x * e * (e + 1) / (top + 2) ** 2)
  examples:
    - inputs: {features: [-1.0, 2.0, 100.0]}
      outputs: {activations: [-0.303401461, 1.94395896, 100.0]}

- op: Softplus
  summary: Compute `log(1 + exp(x))`, a smooth rectifier, without overflow.
  <<: *activation
  group: math
  kernel: activations = softplus(features)
  examples:
    - {inputs: {features: [0.0, 100.0]}, outputs: {activations: [0.693147181, 100.0]}}
