- op: StatelessRandomUniform
  group: random
  summary: Draw floats uniformly from [0, 1).
  description: >
    The numbers come from Philox4x32-10, and depend only on the seed, the dtype and their flat
    position: not on threads or the instruction set. They are TensorFlow's, bit for bit. Each is a
    multiple of the dtype's epsilon, so that none rounds up to 1.
  attrs: &types {T: index, Tseed: index}
  inputs: &inputs
    shape: {type: "T[rank]", doc: The shape of the result.}
    seed: {type: "Tseed[2]", doc: "Any two integers, such as a fixed seed and a step."}
  options: &options
    dtype:
      type: type
      default: float32
      choices: [float16, bfloat16, float32, float64]
      doc: The dtype of the result.
  outputs:
    output: {type: dtype, shape: "opwright.opdefs.shapes:given_shape", doc: The draws.}
  facts: {draws: shape}
  c:
    helpers: '#include "random/ow_random.h"'
    main: |
      const ow_stream stream = ow_stream_of(seed[0], seed[1]);
      ow_fill(ow_call, ow_fill_uniform, (ow_draws){.stream = stream, .output = output_tensor});

- op: StatelessRandomNormal
  group: random
  summary: Draw floats from the standard normal distribution.
  description: >
    They are Box and Muller's transform of `StatelessRandomUniform`, and like it do not depend on
    threads or the instruction set. They are within rounding of TensorFlow's. 16-bit floats are
    float32 draws, rounded. None lies beyond 5.7, or 8.6 in float64.
  attrs: *types
  inputs: *inputs
  options: *options
  outputs:
    output: {type: dtype, shape: "opwright.opdefs.shapes:given_shape", doc: The draws.}
  facts: {draws: shape}
  c:
    helpers: '#include "random/ow_random.h"'
    main: |
      const ow_stream stream = ow_stream_of(seed[0], seed[1]);
      ow_fill(ow_call, ow_fill_normal, (ow_draws){.stream = stream, .output = output_tensor});

- op: StatelessTruncatedNormal
  group: random
  summary: Draw floats from the standard normal distribution, within two standard deviations.
  description: >
    They are the draws of `StatelessRandomNormal`, with those beyond 2 drawn again, which leaves a
    standard deviation of 0.8796. They do not depend on threads or the instruction set, and differ
    from TensorFlow's.
  attrs: *types
  inputs: *inputs
  options: *options
  outputs:
    output: {type: dtype, shape: "opwright.opdefs.shapes:given_shape", doc: The draws.}
  facts: {draws: shape}
  c:
    helpers: '#include "random/ow_random.h"'
    main: |
      const ow_stream stream = ow_stream_of(seed[0], seed[1]);
      ow_fill(ow_call, ow_fill_truncated, (ow_draws){.stream = stream, .output = output_tensor});

- op: StatelessRandomUniformInt
  group: random
  summary: Draw integers uniformly from a range.
  description: >
    Each scales a random fraction of twice its dtype's width, so that no value is likelier than
    another by more than a part in 2^32, or 2^64 for int64. They do not depend on threads or the
    instruction set, and differ from TensorFlow's.
  attrs: {<<: *types, dtype: index}
  inputs:
    <<: *inputs
    minval: {type: "dtype[]", doc: The lowest value.}
    maxval: {type: "dtype[]", doc: One more than the highest value.}
  outputs:
    output: {type: dtype, shape: "opwright.opdefs.shapes:given_shape", doc: The draws.}
  requires: [minval < maxval]
  facts: {draws: shape}
  c:
    helpers: '#include "random/ow_random.h"'
    main: |
      const ow_stream stream = ow_stream_of(seed[0], seed[1]);
      ow_fill(ow_call, ow_fill_integers, (ow_draws){stream, output_tensor, *minval, *maxval});
