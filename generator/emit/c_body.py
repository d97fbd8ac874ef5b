"""The C around a `c` body: its types and its named arguments, for each instance."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from ..abi import MAX_SCALARS
from ..c_uses import allocations, names_used, shape_only_inputs
from ..diagnostics import mistake
from ..ir.dtypes import DTYPES, DType
from ..names import c_name
from ..spec.model import LEADING, Arg, CBody, CText, Rule, Signature
from .c_spelling import stored_type, suffix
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
_CONVERSIONS = {"_load": "OW_LOAD", "_store": "OW_STORE"}


@dataclass(frozen=True)
class Part:
    """Code from the spec, placed so that the compiler's messages point into the spec."""

    file: str
    line: int
    text: str
    declarations: tuple[str, ...] = ()


@dataclass(frozen=True)
class BodyInstance:
    name: str
    rows: tuple[str, ...]  # of the table in ow_body.h, one for each of the body's `variables`


@dataclass(frozen=True)
class BodyView:
    name: str
    parallel_name: str
    variables: tuple[str, ...]  # the macros that an instance defines
    macros: tuple[str, ...]  # those that follow from them
    main: Part
    parallel: Part | None
    helpers: Part | None
    instances: tuple[BodyInstance, ...]
    entries: tuple[tuple[tuple[str, ...], str], ...]  # dtypes, and the function that serves them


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
    named = allocations(body)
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


def body_view(
    rule: Rule, body: CBody, stem: str, combinations: tuple[Mapping[str, DType], ...]
) -> BodyView:
    if len(body_scalars(rule.signature)) > MAX_SCALARS:
        raise mistake(rule.span, f"a 'c' body has at most {MAX_SCALARS} attributes and dimensions")
    typed, used = tuple(combinations[0]), names_used(body, body.main, body.parallel)
    instances = {
        tuple(dtype.name for dtype in types.values()): _instance(stem, types, body.as_bits)
        for types in combinations
    }

    def function(code: CText) -> Part:
        return _part(code, _declarations(rule, body, code, typed))

    return BodyView(
        "OW_INSTANCE" if typed else f"{stem}_body",
        "OW_JOIN(OW_INSTANCE, parallel)" if typed else f"{stem}_parallel",
        tuple(map(_row, typed)),
        tuple(
            f"{c_name(name)}{end} {macro}({_row(name)})"
            for name in typed
            for end, macro in _CONVERSIONS.items()
            if c_name(name) + end in used and name not in body.as_bits
        ),
        function(body.main),
        function(body.parallel) if body.parallel else None,
        _part(body.helpers) if body.helpers else None,
        tuple(dict.fromkeys(instances.values())),
        tuple((dtypes, instance.name) for dtypes, instance in instances.items()),
    )


def _instance(stem: str, types: Mapping[str, DType], as_bits: Container[str]) -> BodyInstance:
    seen = [DTYPES[f"uint{dtype.bits}"] if k in as_bits else dtype for k, dtype in types.items()]
    return BodyInstance(
        "_".join([stem, "body", *map(suffix, seen)]),
        tuple(f"OW_TYPE_{dtype.name.upper()}" for dtype in seen),
    )


def _row(variable: str) -> str:
    return f"OW_GIVEN_{variable}"


def _part(code: CText, declarations: tuple[str, ...] = ()) -> Part:
    first_line = code.text.partition("\n")[0]
    indent = " " * max(0, code.span.column - 1 - (len(first_line) - len(first_line.lstrip())))
    text = "\n".join(indent + line if line else line for line in code.text.split("\n"))
    return Part(safe_file_name(code.span.source.name), code.span.line, text, declarations)


def _declarations(rule: Rule, body: CBody, code: CText, typed: tuple[str, ...]) -> tuple[str, ...]:
    """Of the names that one part of the body uses."""
    signature, used = rule.signature, names_used(body, code)
    spans = {item.name: item.span for item in signature.declarations}
    allocated = allocations(body) if code is body.main else ()
    seen, lines, elements = set(), [], set()
    for owner, spelled, name, value in _arguments(signature, body, typed):
        if name in seen:
            message = f"the 'c' body would see two things named '{name}'; rename one"
            raise mistake(spans.get(name, rule.span), message)
        seen.add(name)
        if name in used or owner in allocated:
            lines.append(f"{spelled}{name} OW_UNUSED = {value};")
            elements.update(spelled.split())
    types = []
    for variable in typed:
        if (name := c_name(variable)) in used or name in elements:
            types.append(f"typedef OW_STORED({_row(variable)}) {name} OW_UNUSED;")
        if f"{name}_compute" in used and variable not in body.as_bits:
            types.append(f"typedef OW_COMPUTED({_row(variable)}) {name}_compute OW_UNUSED;")
    return (*types, *lines)


def _arguments(
    signature: Signature, body: CBody, typed: tuple[str, ...]
) -> Iterator[tuple[str, str, str, str]]:
    """All that a body may name: whose it is, its C type, its name and its value."""
    kinds = {attr.name: attr.kind for attr in signature.attrs}
    for position, name in enumerate(body_scalars(signature)):
        spelled, member = _ATTRIBUTES[kinds.get(name, "int")]
        yield "", f"const {spelled} ", c_name(name), f"ow_call->scalars[{position}].{member}"
    shape_only = shape_only_inputs(signature, body)
    for position, arg in enumerate(signature.args):
        name, tensor = c_name(arg.name), f"OW_TENSOR({position})"
        const = "const " if arg in signature.inputs and not arg.is_ref else ""
        if arg.length_attr:
            if arg.name not in shape_only:
                yield name, f"{const}ow_tensor *const ", name, tensor
            yield "", "const int64_t ", f"{name}_count", f"OW_LENGTH({position})"
            continue
        if arg.type in signature.type_attrs:
            element = c_name(arg.type) if arg.type in typed else "void"
        else:
            element = stored_type(DTYPES[arg.type])
        if arg.name not in shape_only:
            yield name, f"{const}ow_tensor *const ", f"{name}_tensor", tensor
            yield name, f"{const}{element} *", name, f"{tensor}->data"
        yield name, "const int64_t *", f"{name}_shape", f"{tensor}->shape"
        yield name, "int64_t ", f"{name}_rank", f"{tensor}->rank"
        yield name, "int64_t ", f"{name}_size", f"{tensor}->size"
