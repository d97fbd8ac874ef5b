"""The files that a model was built on, such as vocabularies, which checkpoints take note of."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from reprlib import repr as brief

from ...core import ExecutionEnvironment, FailedPreconditionError, InvalidArgumentError
from ..kinds import StringCollectionKey
from ..records import typed

ASSETS = StringCollectionKey("asset_digests")


@dataclass(frozen=True)
class Asset:
    name: str
    path: str
    digest: str  # of what was read from the file

    def encode(self) -> str:
        """As an element of `ASSETS`."""
        return json.dumps(astuple(self))

    @staticmethod
    def decode(text: str) -> Asset:
        try:
            return Asset(*typed(json.loads(text), tuple[str, str, str], "an asset"))
        except (ValueError, RecursionError):
            raise InvalidArgumentError(f"{brief(text)} is no record of an asset") from None


def assets_of(env: ExecutionEnvironment) -> list[Asset]:
    """The newest for each file."""
    return list(
        {each.path: each for each in map(Asset.decode, env.get_collection(ASSETS))}.values()
    )


def unmatched(saved: Iterable[Asset], current: Iterable[Asset], checkpoint: str) -> list[Asset]:
    """Those of `saved` that the model lacks. One that it has with other contents is an error.

    A file may have moved and tables may be made in another order, so names count last.
    """
    left, strangers = list(saved), list(current)
    for field in ("path", "digest", "name"):
        for asset in list(strangers):
            old = next((x for x in left if getattr(x, field) == getattr(asset, field)), None)
            if old is None:
                continue
            if old.digest != asset.digest:
                before = "it" if old.path == asset.path else repr(old.path)
                raise FailedPreconditionError(
                    f"{asset.path!r} differs from what {before} held when the checkpoint"
                    f" {checkpoint!r} was saved, so its ids would mean other things; use the old"
                    " file, or give an unrelated table a file and a name of its own"
                )
            left.remove(old)
            strangers.remove(asset)
    return left
