- op: VarHandleOp
  summary: The storage of a variable.
  attrs:
    dtype: {type: type, doc: The dtype of the variable.}
    shape: {type: shape, doc: The shape of the variable.}
  outputs:
    resource: {type: dtype, doc: A reference to the storage.}
  intrinsic: variable

- op: ReadVariableOp
  summary: The value of a variable, which later updates do not change.
  attrs: {dtype: any}
  inputs: &handle
    resource: {type: dtype, doc: The handle of the variable.}
  outputs:
    value: {type: dtype, doc: Its value when the op runs.}
  intrinsic: read

- op: VarIsInitializedOp
  summary: Whether a variable has been given a value.
  attrs: {dtype: any}
  inputs: *handle
  outputs:
    is_initialized: {type: "bool[]", doc: True once the variable has been assigned.}
  intrinsic: is_initialized
