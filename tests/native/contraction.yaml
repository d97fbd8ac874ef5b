op: Contract
summary: Calls the runtime's contraction, with a row of size and three strides for each axis.
attrs: {T: [float32, float64]}
inputs: {a: "T[i]", b: "T[j]", start: "T[n]", axes: "int64[count, four]"}
options:
  accumulates: {type: bool, default: false}
  is_a_masked: {type: bool, default: false}
  is_b_masked: {type: bool, default: false}
  is_repeated: {type: bool, default: false}
outputs: {result: "T[n]"}
c:
  helpers: |
    #include "ow_contract.h"
  main: |
    memcpy(result, start, n * sizeof(T));
    const ow_contraction job = {result_tensor->dtype, (int)count, (const ow_contracted_axis *)axes,
                                a, b, result, accumulates, is_a_masked, is_b_masked, is_repeated};
    ow_call->services->contract(ow_call, &job);
