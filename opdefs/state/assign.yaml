- op: Assign
  summary: Replace a variable's values.
  attrs: {T: any}
  inputs:
    ref: &variable {type: ref T, doc: The variable to change.}
    value: {type: T, doc: The new values.}
  variants:
    Assign: &dense {rename: {out: output_ref}}
    AssignVariableOp: &resource {form: resource, rename: {ref: resource}}
    ScatterUpdate:
      summary: Replace rows of a variable.
      <<: &scatter
        form: sparse
        rename: {value: updates, out: output_ref}
        order: [ref, indices, updates]
  kernel: ref = value
  examples:
    - {inputs: {ref: [3, 5], value: [4, 1]}, outputs: {ref: [4, 1]}}

- op: AssignAdd
  summary: Add to a variable.
  attrs: {T: number}
  inputs:
    ref: *variable
    value: {type: T, doc: What to add.}
  variants:
    AssignAdd: *dense
    AssignAddVariableOp: *resource
    ScatterAdd:
      summary: Add to rows of a variable.
      <<: *scatter
  kernel: ref += value
  examples:
    - {inputs: {ref: [3, 5], value: [4, 1]}, outputs: {ref: [7, 6]}}

- op: AssignSub
  summary: Subtract from a variable.
  attrs: {T: number}
  inputs:
    ref: *variable
    value: {type: T, doc: What to subtract.}
  variants:
    AssignSub: *dense
    AssignSubVariableOp: *resource
    ScatterSub:
      summary: Subtract from rows of a variable.
      <<: *scatter
  kernel: ref -= value
  examples:
    - {inputs: {ref: [3, 5], value: [4, 1]}, outputs: {ref: [-1, 4]}}

- op: AssignMul
  summary: Multiply a variable.
  attrs: {T: number}
  inputs:
    ref: *variable
    value: {type: T, doc: The factors.}
  variants:
    AssignMul: *dense
    ScatterMul:
      summary: Multiply rows of a variable.
      <<: *scatter
  kernel: ref *= value
  examples:
    - {inputs: {ref: [3, 5], value: [4, 1]}, outputs: {ref: [12, 5]}}

- op: ScatterDiv
  summary: Divide rows of a variable.
  attrs: {T: float}
  inputs:
    ref: *variable
    value: {type: T, doc: The divisors.}
  variants: {ScatterDiv: *scatter}
  kernel: ref /= value
  examples:
    - {inputs: {ref: [3, 5], value: [4, 2]}, outputs: {ref: [0.75, 2.5]}}

- op: ScatterMin
  summary: Lower rows of a variable to given limits.
  attrs: {T: number}
  inputs:
    ref: *variable
    value: {type: T, doc: The upper limits.}
  variants: {ScatterMin: *scatter}
  kernel: ref = min(ref, value)

- op: ScatterMax
  summary: Raise rows of a variable to given limits.
  attrs: {T: number}
  inputs:
    ref: *variable
    value: {type: T, doc: The lower limits.}
  variants: {ScatterMax: *scatter}
  kernel: ref = max(ref, value)
