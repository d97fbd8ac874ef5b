"""Writing the nodes of a GraphDef."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..generator.spec.model import item_kind
from ..runtime.core.dtypes import STRING, as_any_dtype, as_dtype, dtype_name
from . import protos

_GRAPH_DEF_VERSION = 2474  # TensorFlow 2.21's


class Tensor(NamedTuple):
    """An output of a TensorFlow node."""

    name: str
    dtype: str


class Attr(NamedTuple):
    kind: str  # as in a spec
    value: Any


class Nodes:
    """Adds the nodes that stand for one of ours. All but the last lie under its name."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.graph_def = protos.GraphDef(versions={"producer": _GRAPH_DEF_VERSION})
        self._taken = set(taken)
        self._owner, self._device, self._count = "", "", 0
        self.controls: list[str] = []  # what each new node waits for

    def begin(self, name: str, device: str, controls: Iterable[str]) -> None:
        self._owner, self._device, self._count = name, device, 0
        self.controls = list(controls)

    def add(
        self,
        op: str,
        inputs: Sequence[Tensor] = (),
        attrs: Mapping[str, Attr] | None = None,
        *,
        is_last: bool = False,
    ) -> str:
        name = self._owner if is_last else self._fresh(op)
        waits = [f"^{control}" for control in dict.fromkeys(self.controls)]
        node = self.graph_def.node.add(
            name=name,
            op=op,
            input=[*(tensor.name for tensor in inputs), *waits],
            device=self._device,
        )
        for key, attr in sorted((attrs or {}).items()):
            node.attr.add(key=key, value=_attr_value(*attr))
        return name

    def op(self, op: str, *inputs: Tensor, gives: str | None = None, **attrs: Any) -> Tensor:
        """A node's first output, of the dtype `gives` or else `T`. A string attribute is a dtype,
        and `T` is that of the first input unless it is given, or is None."""
        attrs = {"T": inputs[0].dtype if inputs else None, **attrs}
        kinds = {bool: "bool", int: "int", str: "type"}
        typed = {k: Attr(kinds[type(v)], v) for k, v in attrs.items() if v is not None}
        return Tensor(self.add(op, inputs, typed), gives or attrs["T"])

    def const(self, value: Any, dtype: str = "int32") -> Tensor:
        attrs = {
            "value": Attr("tensor", np.array(value, as_dtype(dtype))),
            "dtype": Attr("type", dtype),
        }
        return Tensor(self.add("Const", (), attrs), dtype)

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        return self.op("Cast", tensor, gives=dtype, T=None, SrcT=tensor.dtype, DstT=dtype)

    def shape(self, tensor: Tensor) -> Tensor:
        return self.op("Shape", tensor, gives="int64", out_type="int64")

    def size_along(self, tensor: Tensor, axis: Tensor) -> Tensor:
        """`axis` may count from the end."""
        shape = self.shape(tensor)
        rank = self.op("Size", shape, gives="int32")
        return self.gather(shape, self.op("FloorMod", self.cast(axis, "int32"), rank))

    def gather(self, tensor: Tensor, indices: Tensor) -> Tensor:
        types = {"Tparams": tensor.dtype, "Tindices": indices.dtype, "Taxis": "int32"}
        return self.op(
            "GatherV2", tensor, indices, self.const(0), gives=tensor.dtype, T=None, **types
        )

    def broadcast(self, tensor: Tensor, shape: Tensor) -> Tensor:
        return self.op("BroadcastTo", tensor, shape, Tidx=shape.dtype)

    def reshape(self, tensor: Tensor, shape: Tensor) -> Tensor:
        return self.op("Reshape", tensor, shape, Tshape=shape.dtype)

    def read(self, handle: Tensor, dtype: str) -> Tensor:
        return self.op("ReadVariableOp", handle, gives=dtype, T=None, dtype=dtype)

    def _fresh(self, op: str) -> str:
        while (name := f"{self._owner}/{op}_{self._count}") in self._taken:
            self._count += 1
        self._taken.add(name)
        return name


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
            return {"dim": [{"size": -1 if size is None else size} for size in value]}
        case "tensor":
            tensor = {
                "dtype": _item("type", value.dtype),
                "tensor_shape": _item("shape", value.shape),
            }
            if value.dtype == STRING:
                return {**tensor, "string_val": [text.encode() for text in value.flat]}
            return {**tensor, "tensor_content": value.tobytes()}
    return value
