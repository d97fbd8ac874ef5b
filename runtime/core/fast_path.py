"""The compiled functions that serve remembered eager calls.

If nothing is compiled they serve none. Graphs can still be built, and a call says what is missing.
"""

from typing import TYPE_CHECKING, Any

__all__ = ["accelerated", "as_operator", "bind_objects", "held", "run_known"]

try:
    from ..native._dispatch import accelerated, as_operator, bind_objects, held, run_known
except ImportError:
    if not TYPE_CHECKING:

        def accelerated(create: object) -> object:
            return create

        def as_operator(create: Any, op_class: Any) -> object:
            return staticmethod(
                lambda op_type, *inputs: create(op_class(op_type), None, inputs, {})
            )

        def run_known(*_: object) -> None:
            return None

        bind_objects = held = run_known
