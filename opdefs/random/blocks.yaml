- op: StatelessRandomUniformIntBlock
  group: random
  summary: Draw one block of what `StatelessRandomUniformInt` gives for a larger shape.
  description: The rest is never stored, so each part of a table can be drawn where it lives.
  attrs: {Tseed: index, dtype: index}
  inputs:
    shape: {type: "int64[rank]", doc: The shape of the block.}
    seed: {type: "Tseed[2]", doc: Any two integers.}
    full_shape: {type: "int64[rank]", doc: The shape of the whole.}
    offsets: {type: "int64[rank]", doc: Where the block starts in the whole.}
    minval: {type: "dtype[]", doc: The lowest value.}
    maxval: {type: "dtype[]", doc: One more than the highest value.}
  outputs:
    output: {type: dtype, shape: "opwright.opdefs.shapes:given_shape", doc: The draws.}
  requires: [minval < maxval]
  c:
    helpers: '#include "random/ow_random.h"'
    main: |
      uint64_t elements = 1;
      for (int64_t axis = 0; axis < rank; axis++) {
        if (offsets[axis] < 0 || offsets[axis] > full_shape[axis] ||
            shape[axis] > full_shape[axis] - offsets[axis])
          FAIL("the block does not lie within full_shape");
        if (__builtin_mul_overflow(elements, (uint64_t)full_shape[axis], &elements) || elements >> 62)
          FAIL("full_shape has too many elements");
      }
      PARALLEL(ow_chunk_count(output_size), OW_CHUNK_COST, NULL);
    parallel: |
      __typeof__(output[0]) drawn[OW_CHUNK];
      const ow_tensor chunk = {.data = drawn, .size = OW_CHUNK, .dtype = output_tensor->dtype};
      ow_draws job = {ow_stream_of(seed[0], seed[1]), &chunk, *minval, *maxval};
      job.stream.skipped = -1;
      const int64_t stop = ow_min_i64(output_size, END * OW_CHUNK);
      for (int64_t i = BEGIN * OW_CHUNK; i < stop;) {
        int64_t at, run = ow_place_in_whole(i, rank, shape, full_shape, offsets, &at);
        if (job.stream.skipped != at / OW_CHUNK) {
          job.stream.skipped = at / OW_CHUNK;
          ow_fill_integers(NULL, &job, 0, 1);
        }
        at %= OW_CHUNK;
        for (run = ow_min_i64(ow_min_i64(run, stop - i), OW_CHUNK - at); run > 0; run--)
          output[i++] = drawn[at++];
      }
  examples:
    - inputs: {shape: [1, 2], seed: [1, 2], full_shape: [3, 2], offsets: [2, 0], minval: 4, maxval: 5}
      outputs: {output: [[4, 4]]}
