"""The C around a `c` body: its types and its named arguments, for each instance."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..abi import MAX_SCALARS
from ..diagnostics import mistake
from ..ir.dtypes import DTYPES, DType
from ..names import c_name
from ..spec.model import LEADING, Arg, CBody, CText, Rule, Signature
from .c_spelling import stored_type
from .page import safe_file_name

# How each kind of attribute reaches the body: its C type, and its member of ow_value.
_ATTRIBUTES = {
    "bool": ("bool", "as_bool"),
    "int": ("int64_t", "as_int64"),
    "float": ("double", "as_float64"),
    "string": ("char *const", "as_string"),
    "shape": ("ow_int_list", "as_ints"),
    "list(int)": ("ow_int_list", "as_ints"),
    "list(bool)": ("ow_int_list", "as_ints"),
    "list(float)": ("ow_float_list", "as_floats"),
}
_ALLOCATION = re.compile(r"\bALLOCATE(?:_SHAPE|_ITEM)?\s*\(\s*(\w+)")
_PROSE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)


@dataclass(frozen=True)
class Part:
    """Code from the spec, placed so that the compiler's messages point into the spec."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class TypeView:
    name: str
    stored: str
    computed: str
    load: str
    store: str


@dataclass(frozen=True)
class BodyInstance:
    prefix: str
    dtypes: tuple[str, ...]
    types: tuple[TypeView, ...]


@dataclass(frozen=True)
class BodyView:
    declarations: tuple[str, ...]
    main: Part
    parallel: Part | None
    helpers: Part | None
    instances: tuple[BodyInstance, ...]


def body_scalars(signature: Signature) -> tuple[str, ...]:
    attrs = [attr.name for attr in signature.attrs if attr.kind in _ATTRIBUTES]
    return (*attrs, *(dim for dim in signature.dims if dim not in signature.free_dims))


def shape_source(output: Arg, signature: Signature) -> str | None:
    """An output of a `c` body that says nothing of its shape has that of the first such input."""
    if output.shape is not None or output.shape_function or output.is_ref:
        return None
    bare = (arg for arg in signature.inputs if arg.shape is None and not arg.length_attr)
    return next((arg.name for arg in bare), None)


def allocated_outputs(signature: Signature, body: CBody) -> tuple[str, ...]:
    """Those whose shape the spec leaves open, or a shape function gives only in part."""
    named = _ALLOCATION.findall(body.main.text)
    has_leading = any(LEADING in (arg.shape or ()) for arg in signature.inputs)
    unknown = {*signature.free_dims, *(() if has_leading else (LEADING,))}
    return tuple(
        arg.name
        for arg in signature.outputs
        if (
            c_name(arg.name) in named
            if arg.shape_function
            else (
                unknown.intersection(arg.shape)
                if arg.shape is not None
                else not shape_source(arg, signature)
            )
        )
    )


def shape_only_inputs(signature: Signature, body: CBody) -> tuple[str, ...]:
    """The inputs whose elements the code never names. It is not given them, so cannot err."""
    # Only a macro among the helpers can see the body's names.
    helpers = body.helpers if body.helpers and "define" in body.helpers.text else None
    code = " ".join(part.text for part in (body.main, body.parallel, helpers) if part)
    words = set(re.findall(r"\w+", _PROSE.sub(" ", code)))
    return tuple(
        arg.name
        for arg in signature.inputs
        if not arg.is_ref and words.isdisjoint({c_name(arg.name), f"{c_name(arg.name)}_tensor"})
    )


def body_view(
    rule: Rule, body: CBody, stem: str, instances: tuple[Mapping[str, DType], ...]
) -> BodyView:
    if len(body_scalars(rule.signature)) > MAX_SCALARS:
        raise mistake(rule.span, f"a 'c' body has at most {MAX_SCALARS} attributes and dimensions")
    return BodyView(
        _declarations(rule, shape_only_inputs(rule.signature, body)),
        _part(body.main),
        _part(body.parallel) if body.parallel else None,
        _part(body.helpers) if body.helpers else None,
        tuple(
            BodyInstance(
                "_".join([stem, *(dtype.name for dtype in types.values())]),
                tuple(dtype.name for dtype in types.values()),
                tuple(_type_view(c_name(name), dtype) for name, dtype in types.items()),
            )
            for types in instances
        ),
    )


def _part(code: CText) -> Part:
    first_line = code.text.partition("\n")[0]
    indent = " " * max(0, code.span.column - 1 - (len(first_line) - len(first_line.lstrip())))
    text = "\n".join(indent + line if line else line for line in code.text.split("\n"))
    return Part(safe_file_name(code.span.source.name), code.span.line, text)


def _type_view(name: str, dtype: DType) -> TypeView:
    load, store = "OW_SAME", "OW_SAME"
    if dtype.compute != dtype:
        load, store = f"ow_{dtype.name}_to_float", f"ow_float_to_{dtype.name}"
    return TypeView(name, stored_type(dtype), stored_type(dtype.compute), load, store)


def _declarations(rule: Rule, shape_only: tuple[str, ...]) -> tuple[str, ...]:
    signature = rule.signature
    declared: dict[str, str] = {}
    spans = {item.name: item.span for item in signature.declarations}

    def declare(c_declaration: str, name: str, value: str) -> None:
        if name in declared:
            message = f"the 'c' body would see two things named '{name}'; rename one"
            raise mistake(spans.get(name, rule.span), message)
        declared[name] = f"{c_declaration}{name} OW_UNUSED = {value};"

    kinds = {attr.name: attr.kind for attr in signature.attrs}
    for position, name in enumerate(body_scalars(signature)):
        spelled, member = _ATTRIBUTES[kinds.get(name, "int")]
        declare(f"const {spelled} ", c_name(name), f"ow_call->scalars[{position}].{member}")
    for position, arg in enumerate(signature.args):
        name, tensor = c_name(arg.name), f"OW_TENSOR({position})"
        const = "const " if arg in signature.inputs and not arg.is_ref else ""
        if arg.length_attr:
            if arg.name not in shape_only:
                declare(f"{const}ow_tensor *const ", name, tensor)
            declare("const int64_t ", f"{name}_count", f"OW_LENGTH({position})")
            continue
        is_variable = arg.type in signature.type_attrs
        element = c_name(arg.type) if is_variable else stored_type(DTYPES[arg.type])
        if arg.name not in shape_only:
            declare(f"{const}ow_tensor *const ", f"{name}_tensor", tensor)
            declare(f"{const}{element} *", name, f"{tensor}->data")
        declare("const int64_t *", f"{name}_shape", f"{tensor}->shape")
        declare("int64_t ", f"{name}_rank", f"{tensor}->rank")
        declare("int64_t ", f"{name}_size", f"{tensor}->size")
    return tuple(declared.values())
