"""The one renaming rule: snake_case, then a trailing underscore where the name is taken."""

from __future__ import annotations

import keyword
import re
from collections.abc import Container


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What generated signatures, bodies and annotations need for themselves.
PYTHON = frozenset(keyword.kwlist) | _words("self scope options attrs core np typing final super")
_ANNOTATIONS = _words("bool int float str tuple property staticmethod")
OP_MEMBERS = _ANNOTATIONS | _words(
    "op env operation create as_output as_tensor numpy dtype shape symbolic_shape rank size"
)
OPTIONS_MEMBERS = _ANNOTATIONS | _words("merge to_dict")
INPUTS_MEMBERS = _ANNOTATIONS | _words(
    "op env operation outputs attribute_names attribute_value attribute_values"
)
ACCESSOR_MEMBERS = (PYTHON | _ANNOTATIONS) | _words(
    "ops env create constant variable placeholder no_op host kernels ungrouped annotations "
    "with_sub_scope with_name with_name_as_sub_scope with_control_dependencies with_init_scope "
    "with_device colocate_with iter"
)
CLASSES = PYTHON | _words("Ops Options Inputs Generic Iterator Sequence PACK TYPE_CHECKING")
C = _words(
    "auto break case char const continue default do double else enum extern float for goto if "
    "inline int long register restrict return short signed sizeof static struct switch typedef "
    "union unsigned void volatile while asm typeof bool true false errno assert alignas alignof "
    "offsetof linux unix stdin stdout stderr math_errhandling static_assert "
    "NAN INFINITY NULL EOF BUFSIZ FILE L_tmpnam FAIL TRY SCRATCH PARALLEL SHARED BEGIN END REDUCE "
    "COPY VIEW ALLOCATE ALLOCATE_SHAPE ALLOCATE_ITEM OWM BYTE_ORDER MAXFLOAT NFDBITS FD_SETSIZE "
    "WNOHANG WUNTRACED WSTOPPED WEXITED WCONTINUED WNOWAIT L_ctermid L_cuserid P_tmpdir"
)
# Families of names in C's headers and ours. Only a type variable keeps the capitals to meet one.
_C_FAMILIES = re.compile(
    r".*_t|(owm?|OWM?|M|FP|FLT|DBL|LDBL|MATH|HUGE|EXIT|SEEK|RENAME)_.*|SNAN.*"
    r"|[A-Z0-9_]{3,}_(MIN|MAX|C|WIDTH|ENDIAN)"
    r"|(PRI|SCN)[diouxX].+"
)


def snake_case(name: str) -> str:
    """`useLocking` and `ApplyRMSProp` give `use_locking` and `apply_rms_prop`."""
    return re.sub(r">|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def camel_case(name: str) -> str:
    return re.sub(r"_([a-z0-9])", lambda match: match[1].upper(), name)


def pascal_case(name: str) -> str:
    return camel_case("_" + name).strip("_")


def avoiding(taken: Container[str], name: str) -> str:
    while name in taken:
        name += "_"
    return name


def python_name(spelled: str) -> str:
    """The name of an input, output, option or dimension everywhere outside the spec."""
    return avoiding(PYTHON, snake_case(spelled))


def accessor_name(spelled: str) -> str:
    """The name of a group, or of a class's function, as an attribute of `Ops`."""
    return avoiding(ACCESSOR_MEMBERS, snake_case(spelled))


def c_name(name: str) -> str:
    """A `python_name` in C."""
    return name + "_" if _C_FAMILIES.fullmatch(name) else avoiding(C, name)
