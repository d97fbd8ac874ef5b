"""From TensorFlow's list of ops to bindings-only specs."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from ..generator.diagnostics import Source, SpecError
from ..generator.emit.page import notice
from ..generator.errors import OpwrightError
from ..generator.ir.dtypes import DTYPE_SETS, as_sets
from ..generator.names import python_name, snake_case
from ..generator.spec.files import Specs
from ..generator.spec.load import load_checked_ops
from ..generator.spec.model import item_kind
from . import protos

_TENSOR_FIELDS = ("float_val", "double_val", "int_val", "int64_val", "bool_val")


class Imported(NamedTuple):
    files: dict[str, bytes]  # a spec for each op, by its path
    left_out: dict[str, str]  # the reason, by op type


class _Inexpressible(Exception):
    pass


def import_op_list(path: Path) -> Imported:
    """Ops whose names start with `_` are TensorFlow's internals, and are passed over."""
    files: dict[str, bytes] = {}
    left_out: dict[str, str] = {}
    owners: dict[str, Any] = {}
    for op in sorted(_read(path).op, key=lambda op: op.name):
        if op.name.startswith("_"):
            continue
        try:
            record = _record(op)
            name = f"{snake_case(record.get('class', op.name))}.yaml"
            text = f"# {notice()}\n" + yaml.dump(record, Dumper=_Dumper, sort_keys=False, width=100)
            # Whatever the format cannot say, its own reader finds.
            load_checked_ops(Specs((Source(name, name, text),)))
            if (owner := owners.setdefault(name.replace("_", ""), op)) is not op:
                raise _Inexpressible(f"its name differs from {owner.name} in case alone, if at all")
            files[name] = text.encode()
        except SpecError as error:
            left_out[op.name] = error.diagnostics[0].message
        except _Inexpressible as error:
            left_out[op.name] = str(error)
    return Imported(files, left_out)


def _read(path: Path) -> Any:
    from google.protobuf import message, text_format

    data = path.read_bytes()
    try:
        ops = protos.OpList.FromString(data)
    except message.DecodeError:
        ops = None
    if not ops or not ops.op:
        try:
            ops = text_format.Parse(
                data.decode("utf-8-sig"), protos.OpList(), allow_unknown_field=True
            )
        except (text_format.ParseError, UnicodeDecodeError, RecursionError) as error:
            raise OpwrightError(f"{path}: not an OpList, as text or as binary: {error}") from None
    if not ops.op:
        raise OpwrightError(f"{path}: holds no ops; expected an OpList, as text or as binary")
    return ops


class _Dumper(yaml.SafeDumper):
    """PyYAML writes YAML 1.1, in which `1e3` is a word and needs no quotes."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_list(self, data: Any) -> Any:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d|inf$|nan$)"), None)


def _record(op: Any) -> dict[str, Any]:
    record: dict[str, Any] = {"op": op.name}
    # As in TensorFlow Java; the function is then `conv2d`, not `conv2_d`.
    if (class_name := re.sub(r"(?<=\d)D(?![a-z])", "d", op.name)) != op.name:
        record["class"] = class_name.replace(">", "")
    record["summary"] = _prose(op.summary) or f"TensorFlow's {op.name}."
    deprecation = op.deprecation.explanation and f"Deprecated: {op.deprecation.explanation}"
    record["description"] = _prose(f"{op.description}\n\n{deprecation}")
    bound = {
        name
        for arg in op.input_arg
        for name in (arg.type_attr, arg.number_attr, arg.type_list_attr)
    }
    for attr in op.attr:
        is_option = attr.HasField("default_value") and attr.name not in bound
        section = record.setdefault("options" if is_option else "attrs", {})
        section[attr.name] = _attr(attr, is_option)
    # Attributes keep their names, which a GraphDef uses. It refers to tensors by position.
    capitals = {name for name, attr in record.get("attrs", {}).items() if "type" in attr["type"]}
    taken = {
        (a.name if a.name in {*capitals, "N"} else python_name(a.name)).replace("_", "")
        for a in op.attr
    }
    for section, args in (("input", op.input_arg), ("output", op.output_arg)):
        record[f"{section}s"] = {}
        for arg in args:
            name = arg.name
            while python_name(name).replace("_", "") in taken:
                name += f"_{section}"
            taken.add(python_name(name).replace("_", ""))
            record[f"{section}s"][name] = _arg(arg)
    return {key: value for key, value in record.items() if value}


def _arg(arg: Any) -> Any:
    element = arg.type_attr or arg.type_list_attr or _dtype(arg.type)
    long = {"type": f"list({element})" if arg.number_attr else element, "length": arg.number_attr}
    long["doc"] = _prose(f"{arg.description} {'A reference.' * arg.is_ref}")
    long = {key: value for key, value in long.items() if value}
    return long if len(long) > 1 else element


def _attr(attr: Any, is_option: bool) -> dict[str, Any]:
    kind = attr.type.replace("func", "function")
    item = item_kind(kind)
    if item not in protos.FIELDS:
        raise _Inexpressible(f"the attribute '{attr.name}' has the unknown type {attr.type!r}")
    convert, field = _CONVERTERS[item], protos.FIELDS[item]
    long: dict[str, Any] = {"type": kind}
    if is_option and kind == item:
        long["default"] = convert(getattr(attr.default_value, field))
    elif is_option:
        long["default"] = [convert(value) for value in getattr(attr.default_value.list, field)]
    choices = [convert(value) for value in getattr(attr.allowed_values.list, field)]
    if item == "type":
        # TensorFlow lets a default lie outside the allowed values.
        choices = (
            as_sets([*choices, *np.ravel(long.get("default", [])).tolist()]) if choices else ["all"]
        )
    long["choices"] = choices
    long["minimum"] = attr.minimum if attr.has_minimum else None
    long["doc"] = _prose(attr.description) or None
    return {k: v for k, v in long.items() if k == "default" or v not in (None, [])}


def _dtype(number: int) -> str:
    if not 1 <= number <= len(protos.DTYPES):
        raise _Inexpressible(f"the data type numbered {number} is unknown")
    return protos.DTYPES[number - 1]


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise _Inexpressible(f"the string {data!r} is not UTF-8") from None


def _shape(shape: Any) -> list[int] | None:
    return None if shape.unknown_rank else [dim.size for dim in shape.dim]


def _tensor(tensor: Any) -> Any:
    dtype, shape = _dtype(tensor.dtype), _shape(tensor.tensor_shape) or []
    if dtype not in DTYPE_SETS["any"] or dtype in ("float16", "bfloat16"):
        raise _Inexpressible(f"a default is a tensor of {dtype}")
    listed = [value for field in _TENSOR_FIELDS for value in getattr(tensor, field)]
    values = (
        np.frombuffer(tensor.tensor_content, dtype)
        if tensor.tensor_content
        else np.array(listed or [0], dtype)
    )
    return np.resize(values, shape).tolist()


def _prose(text: str) -> str:
    return "".join(char for char in text if char.isprintable() or char == "\n").strip()


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "string": _text,
    "int": int,
    "float": lambda value: float(str(np.float32(value))),  # 0.001, not 0.0010000000474974513
    "bool": bool,
    "type": _dtype,
    "shape": _shape,
    "tensor": _tensor,
    "function": lambda function: function.name,
}
