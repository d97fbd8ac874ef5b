"""The parts of TensorFlow's wire format that we read and write, with protobuf alone."""

from __future__ import annotations

from typing import Any

from ..generator.errors import OpwrightError

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
except ImportError:
    raise OpwrightError(
        "reading and writing TensorFlow's files needs protobuf: install opwright[tensorflow]"
    ) from None

# Our name for each DataType, in the order of their numbers, which start at 1.
# fmt: off
DTYPES = (
    "float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64", "int64", "bool",
    "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16", "complex128", "float16",
    "resource", "variant", "uint32", "uint64", "float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz",
    "float8_e4m3b11fnuz", "float8_e5m2fnuz", "int4", "uint4", "int2", "uint2", "float4_e2m1fn",
)
# fmt: on
_THEIR_NAMES = {"float32": "float", "float64": "double", "float16": "half"}

# Each field is "number name type". A `*` repeats it, and a `|` puts it in the message's oneof.
_MESSAGES = {
    "Dim": "1 size int64",
    "TensorShape": "2 dim *Dim, 3 unknown_rank bool",
    "Tensor": "1 dtype DataType, 2 tensor_shape TensorShape, 4 tensor_content bytes, "
    "5 float_val *float, 6 double_val *double, 7 int_val *int32, 8 string_val *bytes, "
    "10 int64_val *int64, 11 bool_val *bool",
    "Function": "1 name string",
    "ListValue": "2 s *bytes, 3 i *int64, 4 f *float, 5 b *bool, 6 type *DataType, "
    "7 shape *TensorShape, 8 tensor *Tensor, 9 func *Function",
    "AttrValue": "1 list |ListValue, 2 s |bytes, 3 i |int64, 4 f |float, 5 b |bool, "
    "6 type |DataType, 7 shape |TensorShape, 8 tensor |Tensor, 10 func |Function",
    "ArgDef": "1 name string, 2 description string, 3 type DataType, 4 type_attr string, "
    "5 number_attr string, 6 type_list_attr string, 16 is_ref bool",
    "AttrDef": "1 name string, 2 type string, 3 default_value AttrValue, 4 description string, "
    "5 has_minimum bool, 6 minimum int64, 7 allowed_values AttrValue",
    "Deprecation": "1 version int32, 2 explanation string",
    "OpDef": "1 name string, 2 input_arg *ArgDef, 3 output_arg *ArgDef, 4 attr *AttrDef, "
    "5 summary string, 6 description string, 8 deprecation Deprecation",
    "OpList": "1 op *OpDef",
    "AttrEntry": "1 key string, 2 value AttrValue",  # on the wire, a map is a list of these
    "NodeDef": "1 name string, 2 op string, 3 input *string, 4 device string, 5 attr *AttrEntry",
    "VersionDef": "1 producer int32",
    "GraphDef": "1 node *NodeDef, 4 versions VersionDef",
}
# The field of AttrValue and of ListValue that holds each kind of attribute.
FIELDS = {
    "string": "s",
    "int": "i",
    "float": "f",
    "bool": "b",
    "type": "type",
    "shape": "shape",
    "tensor": "tensor",
    "function": "func",
}


def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="tensorflow.proto", syntax="proto3")
    data_type = file.enum_type.add(name="DataType")
    for number, dtype in enumerate(("invalid", *DTYPES)):
        data_type.value.add(name=f"DT_{_THEIR_NAMES.get(dtype, dtype).upper()}", number=number)
    kinds = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if "|" in fields:
            message.oneof_decl.add(name="value")
        for tag, field_name, spelled in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(tag))
            field.label = kinds.LABEL_REPEATED if spelled[0] == "*" else kinds.LABEL_OPTIONAL
            if spelled[0] == "|":
                field.oneof_index = 0
            if (kind := spelled.lstrip("*|")).islower():
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            else:
                field.type_name = kind
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _pool()
OpList: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("OpList"))
GraphDef: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("GraphDef"))
