"""The update rules that TensorFlow lacks, in all their forms, against their textbook formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from train import oracle
from train.cases import IDS, SCALARS

import opwright as ow

HYPER = {**SCALARS, "weight_decay": 0.3, "next_momentum": 0.75, "momentum_product": 0.4}


def moments(m, v, grad, beta1, beta2):
    return beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad**2


def adam_w(var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, weight_decay, grad):
    m, v = moments(m, v, grad, beta1, beta2)
    step = m / (1 - beta1_power) / ((v / (1 - beta2_power)) ** 0.5 + epsilon)
    return var - lr * (step + weight_decay * var), m, v


def nadam(var, m, v, momentum, next_momentum, momentum_product, beta2_power, lr, epsilon, **rest):
    m, v = moments(m, v, **rest)
    now = rest["grad"] / (1 - momentum_product)
    ahead = m / (1 - momentum_product * next_momentum)
    direction = (1 - momentum) * now + next_momentum * ahead
    return var - lr * direction / ((v / (1 - beta2_power)) ** 0.5 + epsilon), m, v


def yogi(var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad, use_nesterov):
    m = beta1 * m + (1 - beta1) * grad
    v = v - (1 - beta2) * np.sign(v - grad**2) * grad**2
    direction = (beta1 * m + (1 - beta1) * grad if use_nesterov else m) / (1 - beta1_power)
    return var - lr * (1 - beta2_power) ** 0.5 * direction / (v**0.5 + epsilon), m, v


def lion(var, m, grad, lr, beta1, beta2):
    return var - lr * np.sign(grad + beta1 * (m - grad)), grad + beta2 * (m - grad)


def rowwise_adagrad(var, accum, lr, epsilon, grad):
    accum = accum + (grad**2).mean(-1)
    return var - lr * grad / (accum[..., None] ** 0.5 + epsilon), accum


RULES = [
    ("Adam", oracle.adam, {"use_nesterov": False}),
    ("Adam", oracle.adam, {"use_nesterov": True}),
    ("AdamWithAmsgrad", oracle.amsgrad, {}),
    ("AdamW", adam_w, {}),
    ("Nadam", nadam, {}),
    ("Yogi", yogi, {"use_nesterov": False}),
    ("Yogi", yogi, {"use_nesterov": True}),
    ("Lion", lion, {}),
    ("RowwiseAdagrad", rowwise_adagrad, {}),
]


@pytest.mark.parametrize("shape", [(7, 1), (7, 37), (7, 2, 3)], ids=str)
@pytest.mark.parametrize("form", ["", "Resource", "Sparse", "ResourceSparse"])
@pytest.mark.parametrize(("family", "rule", "options"), RULES)
def test_each_form_follows_its_rule(family, rule, options, form, shape):
    cls = ow.op_class(f"{form}Apply{family}")
    args = cls.DEFINITION.inputs
    ids = np.array(IDS if "Sparse" in form else range(shape[0]))
    scalars = {arg.name: HYPER[arg.name] for arg in args if arg.shape == ()}
    for dtype, tolerance in [("float32", 1e-5), ("float64", 1e-12)]:
        random = np.random.default_rng(0)
        grad = random.normal(size=(len(ids), *shape[1:])).astype(dtype)
        state = {
            arg.name: random.uniform(0.5, 1, shape[:-1] if arg.name == "accum" else shape)
            for arg in args
            if arg.is_ref
        }
        arrays = {name: array.astype(dtype) for name, array in state.items()}
        inputs = {**arrays, **scalars, "grad": grad, "indices": ids}
        cls.create(ow.Ops.create().scope, *(inputs[arg.name] for arg in args), **options)

        for row, row_grad in zip(ids, grad.astype("float64"), strict=True):
            before = {name: array[row] for name, array in state.items()}
            after = rule(**before, **scalars, grad=row_grad, **options)
            for array, values in zip(state.values(), after, strict=True):
                array[row] = values
        for name, expected in state.items():
            assert_allclose(arrays[name], expected, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize(("var", "accum"), [((4, 3), (4, 3)), ((4, 3), (3,)), ((4,), ())], ids=str)
def test_sparse_rowwise_adagrad_needs_one_accumulator_for_each_row(var, accum):
    table, grad = np.ones(var), np.ones((1, *var[1:]))
    with pytest.raises(ow.OpwrightError, match="SparseApplyRowwiseAdagrad"):
        ow.ops.train.sparse_apply_rowwise_adagrad(table, np.ones(accum), 0.1, 0.1, grad, [0])
    assert (table == 1).all()
