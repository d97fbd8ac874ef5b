"""Where a part lies in a partitioned variable."""

from __future__ import annotations

from dataclasses import dataclass

from .errors import InvalidArgumentError


@dataclass(frozen=True)
class PartitionInfo:
    """The block of `shape` at `offsets` in the variable `full_name`.

    As text it is the full shape, then `offset,length` for each axis: `10 4 4,3:0,4`.
    """

    full_name: str
    full_shape: tuple[int, ...]
    offsets: tuple[int, ...]
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        for field in ("full_shape", "offsets", "shape"):
            object.__setattr__(self, field, tuple(getattr(self, field)))
        axes = zip(self.offsets, self.shape, self.full_shape, strict=False)
        if not len(self.full_shape) == len(self.offsets) == len(self.shape) or not all(
            0 <= offset <= offset + length <= size for offset, length, size in axes
        ):
            raise InvalidArgumentError(
                f"a block of shape {self.shape} at {self.offsets} does not lie within"
                f" {self.full_name!r}, of shape {self.full_shape}"
            )

    @property
    def slices(self) -> tuple[slice, ...]:
        """The index of this block in an array of the full shape."""
        axes = zip(self.offsets, self.shape, strict=True)
        return tuple(slice(offset, offset + length) for offset, length in axes)

    @property
    def split_axis(self) -> int | None:
        """The first axis of which this has only a share. None if it is the whole variable."""
        return next((k for k, size in enumerate(self.shape) if size != self.full_shape[k]), None)

    def __str__(self) -> str:
        block = ":".join(f"{axis.start},{axis.stop - axis.start}" for axis in self.slices)
        return " ".join([*map(str, self.full_shape), block])
