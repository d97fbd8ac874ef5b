"""Writing the nodes of a GraphDef."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..generator.spec.model import item_kind
from ..runtime.core import Shape
from ..runtime.core.dtypes import STRING, as_any_dtype, as_dtype, dtype_name
from . import protos

_GRAPH_DEF_VERSION = 2474  # TensorFlow 2.21's
_TESTS = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "IsNan", "IsFinite")


class Tensor(NamedTuple):
    """An output of a TensorFlow node."""

    name: str
    dtype: str
    shape: Shape = None  # known only for the inputs of one of our nodes

    def sibling(self, index: int, dtype: str) -> Tensor:
        """Another output of the node whose first this is."""
        return Tensor(f"{self.name}:{index}", dtype)


class InexpressibleError(Exception):
    """TensorFlow cannot give a node's result. The argument says why."""


class Attr(NamedTuple):
    kind: str  # as in a spec
    value: Any


class Nodes:
    """Adds the nodes that stand for one of ours. All but the last lie under its name.

    Only that one and those that touch state wait for `controls`. TensorFlow's optimizer drops a
    control input that another path implies, and may then drop that path if it only gives a shape.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self.graph_def = protos.GraphDef(versions={"producer": _GRAPH_DEF_VERSION})
        self._taken = set(taken)
        self._owner, self._device, self._count, self._first = "", "", 0, 0
        self.controls: list[str] = []
        self.anchor: list[str] = []  # within a loop, what puts its constants there

    def begin(self, name: str, device: str, controls: Iterable[str]) -> None:
        self._owner, self._device, self._count = name, device, 0
        self.controls = list(controls)
        self._first = len(self.graph_def.node)

    @property
    def own(self) -> Sequence[Any]:
        """The NodeDefs since `begin`."""
        return list(self.graph_def.node[self._first :])

    def add(
        self,
        op: str,
        inputs: Sequence[Tensor] = (),
        attrs: Mapping[str, Attr] | None = None,
        *,
        is_last: bool = False,
        is_pure: bool = False,
    ) -> str:
        name = self._owner if is_last else self.fresh(op)
        waits = _as_inputs(self.controls if not is_pure else [] if inputs else self.anchor)
        node = self.graph_def.node.add(
            name=name,
            op=op,
            input=[*(tensor.name for tensor in inputs), *waits],
            device=self._device,
        )
        for key, attr in sorted((attrs or {}).items()):
            node.attr.add(key=key, value=_attr_value(*attr))
        return name

    def end(self, outputs: Sequence[Tensor]) -> None:
        """Provide the node that has our node's name and outputs."""
        own = self.own
        if len(outputs) > 1:
            types = Attr("list(type)", [output.dtype for output in outputs])
            self.add("IdentityN", outputs, {"T": types}, is_last=True)
        elif not outputs:
            self.add("NoOp", is_last=True)
        elif own and own[-1].name == outputs[0].name:
            own[-1].name = self._owner
            own[-1].input.extend(_as_inputs(self.controls))
        else:
            self.add("Identity", outputs, {"T": Attr("type", outputs[0].dtype)}, is_last=True)

    def op(self, op: str, *given: Any, gives: str | None = None, **attrs: Any) -> Tensor:
        """A node's first output, of the dtype `gives` or else `T`. A string attribute is a dtype.
        `T`, unless it is given or None, is that of the first tensor, and numbers become that."""
        attrs = {"T": next((x.dtype for x in given if isinstance(x, Tensor)), None), **attrs}
        inputs = [x if isinstance(x, Tensor) else self.const(x, attrs["T"]) for x in given]
        kinds = {bool: "bool", int: "int", str: "type"}
        typed = {
            key: value if isinstance(value, Attr) else Attr(kinds[type(value)], value)
            for key, value in attrs.items()
            if value is not None
        }
        is_pure = op != "Enter" and all(each.dtype != "resource" for each in inputs)
        name = self.add(op, inputs, typed, is_pure=is_pure)
        return Tensor(name, gives or ("bool" if op in _TESTS else attrs["T"]))

    def logic(self, op: str, *inputs: Tensor) -> Tensor:
        return self.op(op, *inputs, gives="bool", T=None)

    def select(self, condition: Tensor, *choices: Any) -> Tensor:
        dtype = next(each.dtype for each in choices if isinstance(each, Tensor))
        return self.op("SelectV2", condition, *choices, T=dtype)

    def require(self, holds: Tensor, message: str) -> None:
        """Later nodes run only if every element is true."""
        everywhere = self.logic("All", self.flat(holds), self.const(0))
        inputs = [everywhere, self.const(f"{self._owner}: {message}", "string")]
        self.controls.append(self.add("Assert", inputs, {"T": Attr("list(type)", ["string"])}))

    def const(self, value: Any, dtype: str = "int32") -> Tensor:
        attrs = {
            "value": Attr("tensor", np.array(value, as_dtype(dtype))),
            "dtype": Attr("type", dtype),
        }
        return Tensor(self.add("Const", (), attrs, is_pure=True), dtype)

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        return self.op("Cast", tensor, gives=dtype, T=None, SrcT=tensor.dtype, DstT=dtype)

    def shape(self, tensor: Tensor) -> Tensor:
        return self.op("Shape", tensor, gives="int64", out_type="int64")

    def size_in(self, shape: Tensor, axis: Tensor) -> Tensor:
        """`axis` may count from the end."""
        rank = self.op("Size", shape, gives="int32")
        return self.gather(shape, self.op("FloorMod", self.cast(axis, "int32"), rank))

    def gather(self, tensor: Tensor, indices: Tensor, axis: int = 0, **attrs: Any) -> Tensor:
        attrs |= {"Tparams": tensor.dtype, "Tindices": indices.dtype, "Taxis": "int32"}
        return self.op(
            "GatherV2", tensor, indices, self.const(axis), gives=tensor.dtype, T=None, **attrs
        )

    def broadcast(self, tensor: Tensor, shape: Tensor) -> Tensor:
        return self.op("BroadcastTo", tensor, shape, Tidx=shape.dtype)

    def reshape(self, tensor: Tensor, shape: Tensor) -> Tensor:
        return self.op("Reshape", tensor, shape, Tshape=shape.dtype)

    def flat(self, tensor: Tensor) -> Tensor:
        return self.reshape(tensor, self.const([-1]))

    def size(self, tensor: Tensor) -> Tensor:
        return self.op("Size", tensor, gives="int64", out_type="int64")

    def range(self, count: Tensor) -> Tensor:
        zero, one = (self.const(bound, count.dtype) for bound in (0, 1))
        return self.op("Range", zero, count, one, gives=count.dtype, T=None, Tidx=count.dtype)

    def where(self, mask: Tensor) -> Tensor:
        """The true positions of a vector."""
        return self.flat(self.op("Where", mask, gives="int64"))

    def fresh(self, op: str) -> str:
        while (name := f"{self._owner}/{op}_{self._count}") in self._taken:
            self._count += 1
        self._taken.add(name)
        return name


def _as_inputs(controls: Iterable[str]) -> list[str]:
    return [f"^{control}" for control in dict.fromkeys(controls)]


def _attr_value(kind: str, value: Any) -> dict[str, Any]:
    item = item_kind(kind)
    field = protos.FIELDS[item]
    if item == kind:
        return {field: _item(item, value)}
    return {"list": {field: [_item(item, each) for each in value]}}


def _item(kind: str, value: Any) -> Any:
    match kind:
        case "string":
            return value.encode()
        case "type":
            return protos.DTYPES.index(dtype_name(as_any_dtype(value))) + 1
        case "function":
            return {"name": value}
        case "shape" if value is None:
            return {"unknown_rank": True}
        case "shape":
            return {"dim": [{"size": size if isinstance(size, int) else -1} for size in value]}
        case "tensor":
            tensor = {
                "dtype": _item("type", value.dtype),
                "tensor_shape": _item("shape", value.shape),
            }
            if value.dtype == STRING:
                return {**tensor, "string_val": [text.encode() for text in value.flat]}
            return {**tensor, "tensor_content": value.tobytes()}
    return value
