"""The typed keys of an environment's collections, and their standard writers and readers."""

from .keys import Keys
from .kinds import (
    IntCollectionKey,
    Key,
    OpCollectionKey,
    OutputCollectionKey,
    Resource,
    ResourceCollectionKey,
    SaverCollectionKey,
    StringCollectionKey,
    VariableCollectionKey,
)
from .seeds import set_random_seed
from .standard import (
    get_or_create_counter,
    global_variables,
    global_variables_initializer,
    local_variables,
    local_variables_initializer,
    model_variables,
    model_variables_initializer,
    register_resource,
    total_loss,
    train_ops,
    trainable_variables,
    variables_initializer,
)

__all__ = [
    "IntCollectionKey",
    "Key",
    "Keys",
    "OpCollectionKey",
    "OutputCollectionKey",
    "Resource",
    "ResourceCollectionKey",
    "SaverCollectionKey",
    "StringCollectionKey",
    "VariableCollectionKey",
    "get_or_create_counter",
    "global_variables",
    "global_variables_initializer",
    "local_variables",
    "local_variables_initializer",
    "model_variables",
    "model_variables_initializer",
    "register_resource",
    "set_random_seed",
    "total_loss",
    "train_ops",
    "trainable_variables",
    "variables_initializer",
]
