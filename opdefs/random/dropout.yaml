op: Dropout
group: nn
summary: Zero elements at random, and scale the rest up so that the mean is kept.
description: >
  The mask depends only on `rate`, the seed and the flat position, so the gradient draws it again
  and nothing is stored. Give each step and each layer its own seed. A dropped element is exactly
  zero, even if it was not finite.
attrs: {T: float, Tseed: index}
inputs:
  x: {type: T, doc: The values.}
  rate: {type: "T[]", doc: The chance that an element is dropped.}
  seed: {type: "Tseed[2]", doc: "Any two integers, such as a layer's seed and a step."}
outputs:
  y: {type: T, doc: "Zero, or `x / (1 - rate)`."}
requires: [0 <= rate < 1]
facts: {draws: x}
c:
  helpers: '#include "random/ow_random.h"'
  main: |
    ow_stream stream = ow_stream_of(seed[0], seed[1]);
    PARALLEL(ow_chunk_count(x_size), OW_CHUNK_COST, &stream);
  parallel: |
    const T_compute scale = 1 / (1 - T_load(*rate));
    const uint32_t lowest_kept = (uint32_t)(T_load(*rate) * 0x1p32);
    uint32_t words[OW_CHUNK];
    for (int64_t chunk = BEGIN; chunk < END; chunk++) {
      const int count = ow_draw_chunk(*(ow_stream *)SHARED, chunk, x_size, 1, words);
      const T *from = x + chunk * OW_CHUNK;
      T *to = y + chunk * OW_CHUNK;
      OW_INDEPENDENT for (int i = 0; i < count; i++) {
        const T_compute scaled = T_load(from[i]) * scale;
        to[i] = T_store(words[i] >= lowest_kept ? scaled : 0);
      }
    }
gradient: {x: "Dropout(grad_y, rate, seed)", rate: none}
examples:
  - {inputs: {x: [1, 2, 3, 4, 5, 6], rate: 0.5, seed: [1, 2]}, outputs: {y: [0, 0, 6, 0, 0, 12]}}
