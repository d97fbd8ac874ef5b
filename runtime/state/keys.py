"""The standard keys, but for that of savers: a `Saver` stands on these."""

from __future__ import annotations

from typing import Any, Final

from ..core import NotFoundError
from ..core.steps import LOCKED_STEPS
from ..core.variable import GLOBAL, LOCAL, TRAINABLE
from . import kinds
from .kinds import Key

kinds.OpCollectionKey(LOCKED_STEPS)  # the runtime's own, known here so that it is exported


class BaseKeys:
    """`Keys`, for the modules beneath it."""

    IntCollectionKey = kinds.IntCollectionKey
    OpCollectionKey = kinds.OpCollectionKey
    OutputCollectionKey = kinds.OutputCollectionKey
    ResourceCollectionKey = kinds.ResourceCollectionKey
    StringCollectionKey = kinds.StringCollectionKey
    VariableCollectionKey = kinds.VariableCollectionKey

    GLOBAL_VARIABLES: Final = VariableCollectionKey(GLOBAL)
    LOCAL_VARIABLES: Final = VariableCollectionKey(LOCAL)
    TRAINABLE_VARIABLES: Final = VariableCollectionKey(TRAINABLE)
    MODEL_VARIABLES: Final = VariableCollectionKey("model_variables")
    MOVING_AVERAGE_VARIABLES: Final = VariableCollectionKey("moving_average_variables")
    WEIGHTS: Final = VariableCollectionKey("weights")
    BIASES: Final = VariableCollectionKey("biases")
    GLOBAL_STEP: Final = VariableCollectionKey("global_step")
    GLOBAL_EPOCH: Final = VariableCollectionKey("global_epoch")
    EVAL_STEP: Final = VariableCollectionKey("eval_step")
    STREAMING_MODEL_PORTS: Final = VariableCollectionKey("streaming_model_ports")

    LOSSES: Final = OutputCollectionKey("losses")
    REGULARIZATION_LOSSES: Final = OutputCollectionKey("regularization_losses")
    SUMMARIES: Final = OutputCollectionKey("summaries")
    ASSET_FILEPATHS: Final = OutputCollectionKey("asset_filepaths")
    READY_OP: Final = OutputCollectionKey("ready_op")
    READY_FOR_LOCAL_INIT_OP: Final = OutputCollectionKey("ready_for_local_init_op")
    SUMMARY_OP: Final = OutputCollectionKey("summary_op")

    INIT_OP: Final = OpCollectionKey("init_op")
    LOCAL_INIT_OP: Final = OpCollectionKey("local_init_op")
    TABLE_INITIALIZERS: Final = OpCollectionKey("table_initializer")
    TRAIN_OP: Final = OpCollectionKey("train_op")
    UPDATE_OPS: Final = OpCollectionKey("update_ops")
    ACTIVATIONS: Final = OpCollectionKey("activations")

    SHARED_RESOURCES: Final = ResourceCollectionKey("resources")
    LOCAL_RESOURCES: Final = ResourceCollectionKey("local_resources")
    RANDOM_SEEDS: Final = IntCollectionKey("random_seeds")
    UNBOUND_INPUTS: Final = StringCollectionKey("unbound_inputs")

    @staticmethod
    def register(key: Key[Any, Any]) -> None:
        """Make `key` known to `from_name`, and so to import. Constructing a key does this too."""
        kinds.register(key)

    @staticmethod
    def from_name(name: str) -> Key[Any, Any]:
        if name not in kinds.registered:
            raise NotFoundError(f"no collection key is named {name!r}; construct it first")
        return kinds.registered[name]
