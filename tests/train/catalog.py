"""What the 57 update ops should look like from outside, written out without reading the specs."""

import re
from dataclasses import dataclass

from train import oracle

# Family: (state; other inputs, with `indices` where the sparse forms take it), options, oracle.
NESTEROV = {"use_nesterov": False}
SLOTS = {"update_slots": True}
SCALED = {"multiply_linear_by_lr": False}
FAMILIES = {
    "GradientDescent": ("var; alpha delta", {}, oracle.gradient_descent),
    "ProximalGradientDescent": (
        "var; alpha l1 l2 delta indices",
        {},
        oracle.proximal_gradient_descent,
    ),
    "Momentum": ("var accum; lr grad indices momentum", NESTEROV, oracle.heavy_ball),
    "KerasMomentum": ("var accum; lr grad indices momentum", NESTEROV, oracle.keras_momentum),
    "Adagrad": ("var accum; lr grad indices", SLOTS, oracle.adagrad),
    "AdagradV2": ("var accum; lr epsilon grad indices", SLOTS, oracle.adagrad),
    "ProximalAdagrad": ("var accum; lr l1 l2 grad indices", {}, oracle.proximal_adagrad),
    "AdagradDA": (
        "var gradient_accumulator gradient_squared_accumulator; grad indices lr l1 l2 global_step",
        {},
        oracle.adagrad_da,
    ),
    "Adadelta": ("var accum accum_update; lr rho epsilon grad indices", {}, oracle.adadelta),
    "Ftrl": ("var accum linear; grad indices lr l1 l2 lr_power", SCALED, oracle.ftrl),
    "FtrlV2": (
        "var accum linear; grad indices lr l1 l2 l2_shrinkage lr_power",
        SCALED,
        oracle.ftrl,
    ),
    "RMSProp": ("var ms mom; lr rho momentum epsilon grad indices", {}, oracle.rms_prop),
    "CenteredRMSProp": (
        "var mg ms mom; lr rho momentum epsilon grad indices",
        {},
        oracle.centered_rms_prop,
    ),
    "Adam": ("var m v; beta1_power beta2_power lr beta1 beta2 epsilon grad", NESTEROV, oracle.adam),
    "AdamWithAmsgrad": (
        "var m v vhat; beta1_power beta2_power lr beta1 beta2 epsilon grad",
        {},
        oracle.amsgrad,
    ),
    "AdaMax": ("var m v; beta1_power lr beta1 beta2 epsilon grad", {}, oracle.ada_max),
    "AddSign": ("var m; lr alpha sign_decay beta grad", {}, oracle.add_sign),
    "PowerSign": ("var m; lr logbase sign_decay beta grad", {}, oracle.power_sign),
}

# The op type, then the class name where it differs.
NAMES = """
ApplyGradientDescent
ResourceApplyGradientDescent
ApplyProximalGradientDescent
ResourceApplyProximalGradientDescent
SparseApplyProximalGradientDescent
ResourceSparseApplyProximalGradientDescent
ApplyMomentum
ResourceApplyMomentum
SparseApplyMomentum
ResourceSparseApplyMomentum
ResourceApplyKerasMomentum
ResourceSparseApplyKerasMomentum
ApplyAdagrad
ResourceApplyAdagrad                ResourceApplyAdagradV1
SparseApplyAdagrad                  SparseApplyAdagradV1
ResourceSparseApplyAdagrad
ApplyAdagradV2
ResourceApplyAdagradV2              ResourceApplyAdagrad
SparseApplyAdagradV2                SparseApplyAdagrad
ResourceSparseApplyAdagradV2
ApplyProximalAdagrad
ResourceApplyProximalAdagrad
SparseApplyProximalAdagrad
ResourceSparseApplyProximalAdagrad
ApplyAdagradDA                      ApplyAdagradDa
ResourceApplyAdagradDA              ResourceApplyAdagradDa
SparseApplyAdagradDA                SparseApplyAdagradDa
ResourceSparseApplyAdagradDA        ResourceSparseApplyAdagradDa
ApplyAdadelta
ResourceApplyAdadelta
SparseApplyAdadelta
ResourceSparseApplyAdadelta
ApplyFtrl                           ApplyFtrlV1
ResourceApplyFtrl                   ResourceApplyFtrlV1
SparseApplyFtrl                     SparseApplyFtrlV1
ResourceSparseApplyFtrl             ResourceSparseApplyFtrlV1
ApplyFtrlV2                         ApplyFtrl
ResourceApplyFtrlV2                 ResourceApplyFtrl
SparseApplyFtrlV2                   SparseApplyFtrl
ResourceSparseApplyFtrlV2           ResourceSparseApplyFtrl
ApplyRMSProp                        ApplyRmsProp
ResourceApplyRMSProp                ResourceApplyRmsProp
SparseApplyRMSProp                  SparseApplyRmsProp
ResourceSparseApplyRMSProp          ResourceSparseApplyRmsProp
ApplyCenteredRMSProp                ApplyCenteredRmsProp
ResourceApplyCenteredRMSProp        ResourceApplyCenteredRmsProp
SparseApplyCenteredRMSProp          SparseApplyCenteredRmsProp
ResourceSparseApplyCenteredRMSProp  ResourceSparseApplyCenteredRmsProp
ApplyAdam
ResourceApplyAdam
ResourceApplyAdamWithAmsgrad
ApplyAdaMax
ResourceApplyAdaMax
ApplyAddSign
ResourceApplyAddSign
ApplyPowerSign
ResourceApplyPowerSign
"""


@dataclass(frozen=True, eq=False)
class Update:
    """One op, as a caller sees it."""

    type: str
    class_name: str
    family: str
    is_resource: bool
    is_sparse: bool
    inputs: tuple
    state: tuple
    options: dict

    @property
    def function_name(self):
        return re.sub("(?<!^)([A-Z])", r"_\1", self.class_name).lower()

    @property
    def gradient(self):
        return "delta" if "delta" in self.inputs else "grad"

    @property
    def scalars(self):
        tensors = (*self.state, self.gradient, "indices")
        return tuple(name for name in self.inputs if name not in tensors)

    @property
    def rule(self):
        return FAMILIES[self.family][2]


def _describe(op_type, class_name=None):
    form, family = op_type.split("Apply")
    signature, options, _ = FAMILIES[family]
    is_sparse = "Sparse" in form
    signature = (
        signature.replace("delta", "grad") if is_sparse else signature.replace("indices", "")
    )
    state, others = (tuple(part.split()) for part in signature.split(";"))
    return Update(
        type=op_type,
        class_name=class_name or op_type,
        family=family,
        is_resource="Resource" in form,
        is_sparse=is_sparse,
        inputs=state + others,
        state=state,
        options={"use_locking": False, **options},
    )


ALL = [_describe(*line.split()) for line in NAMES.strip().splitlines()]
BY_TYPE = {op.type: op for op in ALL}
DENSE = [op for op in ALL if not op.is_sparse]
SPARSE = [op for op in ALL if op.is_sparse]
# The ref forms run the same loops as these, so tests of the loops alone need no others.
RESOURCE = [op for op in ALL if op.is_resource]


def of_families(*families, among=ALL):
    return [op for op in among if op.family in families]
