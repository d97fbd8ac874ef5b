op: ApplyFtrlV2
group: train
summary: Follow the regularised leader (FTRL-Proximal).
description: >
  Each weight is solved afresh from `linear` and `accum`, and is exactly zero while `linear` is
  within `l1` of zero. That makes the rule a good fit for wide, sparse linear models.
attrs: {T: float}
inputs:
  var: {type: ref T, doc: The weights being trained.}
  accum: {type: ref T, doc: The sum of all squared gradients so far.}
  linear:
    type: ref T
    doc: The sum of all gradients so far, corrected for the falling rate. Starts at zero.
  grad: {type: T, doc: The gradient of the loss with respect to the weights.}
  lr: {type: "T[]", doc: The learning rate.}
  l1: {type: "T[]", doc: "The strength of the L1 penalty, which sets weights to zero."}
  l2: {type: "T[]", doc: The strength of the L2 penalty that damps the solved weights.}
  l2_shrinkage:
    type: T[]
    doc: >
      The strength of an L2 penalty that is added to the gradient, and so acts on a weight only
      when that weight is updated.
  lr_power:
    type: T[]
    doc: >
      Each weight's rate is `lr` times `accum` to this power: 0 keeps it fixed, and -0.5, the usual
      and fastest choice, lowers it as Adagrad does.
options:
  multiply_linear_by_lr:
    type: bool
    default: false
    doc: Keep `linear` scaled by `lr`, so that nothing is divided by `lr` and it may be zero.
# As in TensorFlow, only the sparse forms check their hyper-parameters.
variants:
  ApplyFtrlV2: {form: plain, class: ApplyFtrl}
  ResourceApplyFtrlV2: {form: resource, class: ResourceApplyFtrl}
  SparseApplyFtrlV2:
    form: sparse
    class: SparseApplyFtrl
    requires: &in_range
      - lr >= 0 if multiply_linear_by_lr else lr > 0
      - l1 >= 0
      - l2 >= 0
      - l2_shrinkage >= 0
      - lr_power <= 0
  ResourceSparseApplyFtrlV2:
    form: resource_sparse
    class: ResourceSparseApplyFtrl
    requires: *in_range
  ApplyFtrl:
    form: plain
    class: ApplyFtrlV1
    <<: &v1
      summary: Follow the regularised leader (FTRL-Proximal), without L2 shrinkage.
      bind: {l2_shrinkage: 0}
  ResourceApplyFtrl: {form: resource, class: ResourceApplyFtrlV1, <<: *v1}
  SparseApplyFtrl: {form: sparse, class: SparseApplyFtrlV1, requires: *in_range, <<: *v1}
  ResourceSparseApplyFtrl:
    form: resource_sparse
    class: ResourceSparseApplyFtrlV1
    requires: *in_range
    <<: *v1
functions:
  slowdown(x): sqrt(x) if lr_power == -0.5 else pow(x, -lr_power)
kernel: |
  shrunk = grad + 2 * l2_shrinkage * var
  before = slowdown(accum)
  accum += grad * grad
  after = slowdown(accum)
  if multiply_linear_by_lr:
      linear += shrunk * lr - (after - before) * var
      limit, scale = l1 * lr, after + 2 * l2 * lr
  else:
      linear += shrunk - (after - before) / lr * var
      limit, scale = l1, after / lr + 2 * l2
  var = 0 if abs(linear) <= limit else (limit * sign(linear) - linear) / scale
examples:
  - inputs:
      var: [1.0, 1.0]
      accum: [16.0, 9.0]
      linear: [0.0, -0.5]
      grad: [3.0, 4.0]
      lr: 0.5
      l1: 1.0
      l2: 0.0
      l2_shrinkage: 0.5
      lr_power: -0.5
    outputs: {var: [-0.1, 0.0], accum: [25.0, 25.0], linear: [2.0, 0.5]}
