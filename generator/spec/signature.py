"""Reading an op's inputs, outputs and attributes, and checking them against each other."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal

from ..diagnostics import Report, Span, mistake, unknown
from ..ir.dtypes import DTYPES
from ..names import PYTHON, avoiding, camel_case, python_name, snake_case
from . import fields, schema
from .attrs import attr_value, read_attr
from .code import same_name
from .dims import read_dims
from .model import LEADING, Arg, Attr, DimEntry, Extent, Signature
from .tree import Mapping, Node, Scalar

_TYPE = re.compile(
    r"(?P<ref>ref\s+)?(?P<list>list\(\s*)?"
    r"(?P<type>\w+)\s*(\[(?P<dims>[^\[\]]*)\])?(?(list)\s*\))"
)
_ATTR_SECTIONS: dict[str, Literal["required", "option"]] = {
    "attrs": "required",
    "options": "option",
}
_DEFAULT_LENGTH = "N"
_USE_LOCKING_DOC = (
    "Whether to hold the lock of every updated buffer during the call, so that concurrent "
    "updates that also lock cannot interleave."
)


class SignatureReader:
    """Reads one op's signature, and learns the ways in which its names may be spelled."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.spellings: dict[str, str] = {}
        self.attrs: dict[str, Attr] = {}
        self._declared: dict[str, Scalar] = {}
        self._dim_words: dict[tuple[str, str], str] = {}

    def read(self, given: dict[str, Node]) -> Signature:
        before = self.report.count
        self._read_attrs(given)
        inputs = self._read_args(given.get("inputs"), "input")
        outputs = self._read_args(given.get("outputs"), "output")
        for arg in inputs:
            for name in (arg.type, arg.length_attr):
                if name in self.attrs and self.attrs[name].role == "required":
                    self.attrs[name] = replace(self.attrs[name], role="inferred")
        if refs := [arg for arg in inputs if arg.is_ref]:
            self._complete_update(refs[0], outputs)
            outputs = ()
        signature = Signature(inputs, outputs, tuple(self.attrs.values()))
        signature = replace(signature, dim_entries=self._read_dims(given.get("dims"), signature))
        signature, is_whole = _sized_without_defaults(signature), self.report.count == before
        for arg in signature.args:
            with self.report.recover():
                _check_dims(arg, signature)
                if arg.default is not None and is_whole:
                    _check_default(arg, signature, has_kernel="kernel" in given)
        return signature

    def _read_dims(self, section: Node | None, signature: Signature) -> tuple[DimEntry, ...]:
        given: dict[str, tuple[Scalar, Node]] = {}
        for key, node in fields.pairs(section, "a mapping from axes to sizes"):
            with self.report.recover():
                name = self._dim_name(fields.name(key, "an axis"), key.span)
                if given.setdefault(name, (key, node))[0] is not key:
                    raise mistake(key.span, f"'{key.text}' collides with '{given[name][0].text}'")
        return read_dims(given, signature, self.spellings, self.report)

    def _read_attrs(self, given: dict[str, Node]) -> None:
        for section, role in _ATTR_SECTIONS.items():
            for key, node in fields.pairs(given.get(section), "a mapping from names to types"):
                with self.report.recover():
                    attr = read_attr(key, node, role, self.report)
                    if attr.holds_dtypes and attr.name in DTYPES:
                        raise mistake(key.span, f"'{attr.name}' is a dtype; name the variable 'T'")
                    if attr.kind == "type":  # as parameters, they lose their capitals
                        self._claim(f"type {python_name(key.text)}", key)
                    # `T` and `N` keep their capitals, and so never meet an input `t` or `n`.
                    as_spelled = section == "attrs" and attr.holds_dtypes
                    name = self._declare(key, as_spelled=as_spelled or attr.name == _DEFAULT_LENGTH)
                    self.attrs[name] = replace(attr, name=name, spelled=key.text)

    def _read_args(self, section: Node | None, what: str) -> tuple[Arg, ...]:
        args = []
        for key, node in fields.pairs(section, f"a mapping from {what} names to types"):
            with self.report.recover():
                fields.name(key, f"an {what}")
                args.append(self._read_arg(self._declare(key), key.span, node, what))
        return tuple(args)

    def _read_arg(self, name: str, span: Span, node: Node, what: str) -> Arg:
        given: dict[str, Node] = {"type": node}
        if isinstance(node, Mapping):
            keys = schema.INPUT if what == "input" else schema.OUTPUT
            given = fields.record(node, f"'{name}'", keys, self.report)
        text = fields.scalar(fields.required(given, "type", f"'{name}'", span), "a type")
        match = _TYPE.fullmatch(text.text)
        if not match:
            raise mistake(text.span, "expected a type such as T, T[], T[..., n], ref T or list(T)")
        if match["ref"] and (what == "output" or match["list"]):
            raise mistake(text.span, "only an input that is not a list can be 'ref'")
        if "length" in given and not match["list"]:
            raise mistake(given["length"].span, "only a list has a 'length'")
        if "default" in given and (match["ref"] or match["list"]):
            raise mistake(given["default"].span, "a list or a 'ref' input cannot have a default")
        element = self._element_type(match["type"], text.span_of(*match.span("type")))
        if element in self.attrs and self.attrs[element].kind == "list(type)":
            if match["ref"] or match["list"] or match["dims"] is not None:
                raise mistake(text.span, f"'{element}' is a list of types, and stands alone")
            return Arg(name, element, span, length_attr=element, doc=fields.prose(given.get("doc")))
        return Arg(
            name,
            element,
            span,
            shape=None if match["dims"] is None else self._dims(text, match),
            is_ref=bool(match["ref"]),
            length_attr=self._length(given.get("length"), span) if match["list"] else None,
            shape_function=fields.target(given["shape"]) if "shape" in given else None,
            value_function=fields.target(given["value"]) if "value" in given else None,
            doc=fields.prose(given.get("doc")),
            default=self._default(given["default"], name, element) if "default" in given else None,
        )

    def _element_type(self, spelled: str, span: Span) -> str:
        types = [attr.name for attr in self.attrs.values() if attr.holds_dtypes]
        name = self.spellings.get(spelled, spelled)
        if name in types or spelled in DTYPES:
            return name if name in types else spelled
        if spelled in ("float", "int"):
            raise mistake(
                span, f"'{spelled}' is a set; use {spelled}32, or 'T: {spelled}' in attrs"
            )
        if not types and spelled[0].isupper():
            raise mistake(
                span, f"unknown type '{spelled}'; declare it: attrs: {{{spelled}: float}}"
            )
        raise mistake(span, unknown("type", spelled, [*types, *DTYPES]))

    def _dims(self, text: Scalar, match: re.Match[str]) -> tuple[Extent, ...]:
        dims: list[Extent] = []
        start = match.start("dims")
        for part in match["dims"].split(",") if match["dims"].strip() else ():
            span, word = text.span_of(start, start + len(part)), part.strip()
            start += len(part) + 1
            if word == LEADING and dims:
                raise mistake(span, "'...' stands for the leading axes, so it comes first")
            if re.fullmatch(r"[A-Za-z]\w*", word, re.ASCII):
                dims.append(self._dim_name(word, span))
            elif word == LEADING or re.fullmatch(r"[0-9]{1,18}", word):
                dims.append(word if word == LEADING else int(word))
            else:
                is_formula = re.search(r"\w\)? *[-+*/%(]", word)
                hint = f"; name this one, as in dims: {{k: {word}}}" if is_formula else ""
                raise mistake(span, f"a dimension is a name, a size or '...'{hint}")
        return tuple(dims)

    def _dim_name(self, word: str, span: Span) -> str:
        name = self.spellings.setdefault(word, python_name(word))
        first = self._dim_words.setdefault((name, word.lower()), word)
        if first != word:
            raise mistake(span, same_name(word, first))
        return name

    def _default(self, node: Node, name: str, element: str) -> bool | int | float:
        """A number that each dtype of the input can hold."""
        choices = self.attrs[element].choices or () if element in self.attrs else (element,)
        dtypes = [DTYPES[each] for each in choices]
        kinds = {dtype.kind for dtype in dtypes}
        if not kinds <= {"bool", "int", "float"}:
            raise mistake(node.span, "only an input of numbers or bools can have a default")
        if fields.is_empty(node) or (isinstance(node, Scalar) and node.text == "None"):
            raise mistake(node.span, "a default is the number that stands for a missing input")
        kind = "bool" if kinds == {"bool"} else "float" if kinds == {"float"} else "int"
        value: bool | int | float = attr_value(node, Attr(name, kind, "option", node.span))
        for dtype in (dtype for dtype in dtypes if dtype.kind != "float"):
            low, high = dtype.limits if dtype.kind == "int" else (0, 1)
            if not low <= value <= high:
                raise mistake(node.span, f"{value} does not fit {dtype.name}")
        return value

    def _length(self, node: Node | None, span: Span) -> str:
        spelled = _DEFAULT_LENGTH if node is None else fields.name(node, "a length")
        if isinstance(node, Scalar) and spelled not in self.spellings:
            name = self._declare(node, as_spelled=True)
        else:
            name = self.spellings.setdefault(spelled, spelled)
            if name not in self.attrs and name.replace("_", "") in self._declared:
                raise mistake(node.span if node else span, f"the length '{spelled}' is a tensor")
        attr = Attr(name, "int", "required", span, doc="The number of tensors in the list.")
        if self.attrs.setdefault(name, attr).kind != "int":
            raise mistake(node.span if node else span, f"the length '{name}' must be an int")
        return name

    def _declare(self, key: Scalar, *, as_spelled: bool = False) -> str:
        name = avoiding(PYTHON, key.text) if as_spelled else python_name(key.text)
        # Underscores come and go: `x` may end up as `x_`, and `x_1` as the `X1` of a gradient.
        self._claim(name.replace("_", ""), key)
        for spelling in () if as_spelled else (snake_case(key.text), camel_case(name)):
            self.spellings.setdefault(spelling, name)
        self.spellings[key.text] = self.spellings[name] = name
        return name

    def _claim(self, identity: str, key: Scalar) -> None:
        earlier = self._declared.setdefault(identity, key)
        if earlier is not key:
            message = f"'{key.text}' collides with '{earlier.text}'"
            raise mistake(key.span, message, (earlier.span, "declared here"))

    def _complete_update(self, first_ref: Arg, outputs: tuple[Arg, ...]) -> None:
        for output in outputs:
            message = f"an update declares no outputs: it returns '{first_ref.name}' as 'out'"
            self.report.add(output.span, message)
        locking = Attr("use_locking", "bool", "option", first_ref.span, False, doc=_USE_LOCKING_DOC)
        declared = self._declared.get("uselocking")
        if not declared:
            self.attrs = {"use_locking": locking, **self.attrs}
        elif "use_locking" not in self.attrs or self.attrs["use_locking"].kind != "bool":
            message = "in an update, 'use_locking' is a bool option"
            self.report.add(declared.span, message)


def _sized_without_defaults(signature: Signature) -> Signature:
    """Where only optional inputs declare an axis, the first bare input gives its size."""
    optional = {
        dim for arg in signature.inputs if arg.default is not None for dim in arg.named_axes
    }
    bare = [arg for arg in signature.inputs if arg.shape is None and arg.default is None]
    if optional.isdisjoint(signature.free_dims) or not bare or not signature.widest:
        return signature
    declared = replace(bare[0], shape=signature.bare_axes)
    return replace(
        signature, inputs=tuple(declared if a is bare[0] else a for a in signature.inputs)
    )


def _check_default(arg: Arg, signature: Signature, *, has_kernel: bool) -> None:
    """What a call learns from an input, it must also learn without it."""
    if not has_kernel:
        raise mistake(arg.span, "only an input of a 'kernel' can have a default")
    for dim in (dim for dim in arg.shape or () if dim in signature.free_dims):
        message = f"'{arg.name}' may be left out, and then nothing gives the size of '{dim}'"
        raise mistake(arg.span, f"{message}; give it to another input, or in 'dims'")
    typed = (other for other in signature.inputs if other.type == arg.type)
    attr = signature.type_attrs.get(arg.type)
    if attr and attr.role == "inferred" and all(other.default is not None for other in typed):
        message = f"'{arg.name}' may be left out, and then nothing gives the type '{arg.type}'"
        raise mistake(arg.span, f"{message}; give it a dtype, or the type of another input")


def _check_dims(arg: Arg, signature: Signature) -> None:
    """A dimension may share its name only with an integer that gives its size."""
    for dim in arg.shape or ():
        for attr in signature.attrs:
            if attr.name == dim and attr.kind != "int":
                raise mistake(
                    arg.span,
                    f"the dimension '{dim}' is also a {attr.kind} attribute{attr.if_integer}",
                )
        for other in signature.args:
            is_size = other in signature.inputs and other.is_scalar
            if other.name == dim and not (is_size and signature.kinds_of(other) == {"int"}):
                raise mistake(
                    arg.span,
                    f"the dimension '{dim}' is also a tensor, and not a scalar integer input",
                    (other.span, "declared here"),
                )
