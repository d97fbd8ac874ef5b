- op: Zeros
  summary: Make a tensor of zeros.
  description: Unlike `Fill` it writes nothing, so a large one uses memory only where it is touched.
  attrs: {Tshape: index}
  inputs:
    shape: {type: "Tshape[rank]", doc: The shape of the result.}
  options:
    dtype:
      type: type
      default: float32
      choices:
        [float32, float64, float16, bfloat16, bool, int8, int16, int32, int64, uint8, uint16,
         uint32, uint64]
      doc: The dtype of the result.
  outputs:
    output: {type: dtype, shape: "opwright.opdefs.shapes:given_shape", doc: The zeros.}
  facts: {apart: [shape]}
  python: opwright.opdefs.state.initial:zeros
  examples:
    - {inputs: {shape: [2, 1]}, outputs: {output: [[0], [0]]}}

- op: StatelessScaledRandom
  group: random
  summary: Draw floats, then scale and shift them.
  description: >
    It is `draws * scale + shift` with no second tensor. The draws are those of
    `StatelessRandomUniform`, `StatelessRandomNormal` or `StatelessTruncatedNormal`.
  attrs: {T: index, Tseed: index}
  inputs:
    shape: {type: "T[rank]", doc: The shape of the result.}
    seed: {type: "Tseed[2]", doc: "Any two integers, such as a fixed seed and a step."}
  options:
    distribution:
      type: string
      default: uniform
      choices: [uniform, normal, truncated_normal]
      doc: What is drawn.
    scale: {type: float, default: 1.0, doc: The factor on each draw.}
    shift: {type: float, default: 0.0, doc: What is then added.}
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
      ow_draws job = {.stream = ow_stream_of(seed[0], seed[1]), .output = output_tensor};
      PARALLEL(ow_chunk_count(output_size), OW_CHUNK_COST, &job);
    parallel: |
      const ow_range draw = !strcmp(distribution, "uniform")  ? ow_fill_uniform
                            : !strcmp(distribution, "normal") ? ow_fill_normal
                                                              : ow_fill_truncated;
      const dtype_compute factor = (dtype_compute)scale, offset = (dtype_compute)shift;
      for (int64_t chunk = BEGIN; chunk < END; chunk++) {
        draw(NULL, SHARED, chunk, chunk + 1);
        const int64_t stop = ow_min_i64(output_size, (chunk + 1) * OW_CHUNK);
        for (int64_t i = chunk * OW_CHUNK; i < stop; i++)
          output[i] = dtype_store(dtype_load(output[i]) * factor + offset);
      }

- op: RandomSeed
  group: random
  summary: Draw a seed for the stateless ops from the operating system.
  description: Every run gives another, so it is never a constant.
  outputs:
    seed: {type: "int64[2]", doc: The seed.}
  python: opwright.opdefs.state.initial:random_seed
