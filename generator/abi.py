"""What generated code assumes of the runtime. A test holds these to ow_abi.h."""

# Covers the records and base classes that generated Python uses, as well as the C.
VERSION = 3
MAX_OPERANDS = 32
MAX_SCALARS = 64
# The drivers take this many times those, for a backward kernel with its seeds and results.
BACKWARD_ROOM = 3
MAX_PARAMS = 256  # OW_PARAMS_BYTES, at eight bytes each
