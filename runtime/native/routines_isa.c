/* Staging and the check of ids: plain loops, which the compiler vectorises for each OW_ISA. */
#include "include/ow_half.h"
#include "include/ow_loop.h"
#include "isa.h"

#ifdef __F16C__
#include <immintrin.h>

static inline float widen_float16(ow_float16 value) { return _cvtsh_ss(value.bits); }

static inline ow_float16 narrow_float16(float value) {
  const __m128i half = _mm_cvtps_ph(_mm_set_ss(value), _MM_FROUND_TO_NEAREST_INT);
  return (ow_float16){(uint16_t)_mm_cvtsi128_si32(half)};
}

/* Compilers do not find these instructions alone. Both return how many elements they did. */
static inline int64_t widen_float16_run(float *to, const ow_float16 *from, int64_t n) {
  int64_t i = 0;
  for (; i + 8 <= n; i += 8)
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
  return i;
}

static inline int64_t narrow_float16_run(ow_float16 *to, const float *from, int64_t n) {
  int64_t i = 0;
  for (; i + 8 <= n; i += 8)
    _mm_storeu_si128((void *)(to + i),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  return i;
}
#else
#define widen_float16 ow_float16_to_float
#define narrow_float16 ow_float_to_float16
#define widen_float16_run NO_RUN
#define narrow_float16_run NO_RUN
#endif

#define NO_RUN(to, from, n) 0
#define SAME(value) (value)

/* The 16-bit floats go through `bits`: loops that copy whole structs are not vectorised. */
#define WIDEN_FLOAT16(bits) widen_float16((ow_float16){bits})
#define NARROW_FLOAT16(value) narrow_float16(value).bits
#define WIDEN_BFLOAT16(bits) ow_bfloat16_to_float((ow_bfloat16){bits})
#define NARROW_BFLOAT16(value) ow_float_to_bfloat16(value).bits

#define DEFINE_LOAD(name, Stored, Staged, convert, convert_run)                                 \
  static void load_##name(const ow_transfer *tile) {                                            \
    const int64_t n = tile->n, stride = tile->stride;                                           \
    for (int64_t row = 0; row < tile->rows; row++) {                                            \
      const char *restrict from = tile->stored + row * tile->step;                              \
      Staged *restrict to = (Staged *)(tile->staged + row * tile->pitch);                       \
      if (stride == sizeof(Stored)) {                                                           \
        for (int64_t i = convert_run(to, (const void *)from, n); i < n; i++)                    \
          to[i] = convert(((const Stored *)from)[i]);                                           \
      } else if (stride == 0) {                                                                 \
        const Staged value = convert(*(const Stored *)from);                                    \
        for (int64_t i = 0; i < n; i++) to[i] = value;                                          \
      } else {                                                                                  \
        OW_UNROLLED /* or its speed follows where so short a loop happens to lie */             \
        for (int64_t i = 0; i < n; i++) to[i] = convert(*(const Stored *)(from + i * stride));  \
      }                                                                                         \
    }                                                                                           \
  }

#define DEFINE_STORE(name, Stored, Staged, convert, convert_run)                                \
  static void store_##name(const ow_transfer *tile) {                                           \
    const int64_t n = tile->n, stride = tile->stride;                                           \
    for (int64_t row = 0; row < tile->rows; row++) {                                            \
      const Staged *restrict from = (const Staged *)(tile->staged + row * tile->pitch);         \
      char *restrict to = tile->stored + row * tile->step;                                      \
      if (stride == sizeof(Stored)) {                                                           \
        for (int64_t i = convert_run((void *)to, from, n); i < n; i++)                          \
          ((Stored *)to)[i] = convert(from[i]);                                                 \
      } else {                                                                                  \
        for (int64_t i = 0; i < n; i++) *(Stored *)(to + i * stride) = convert(from[i]);        \
      }                                                                                         \
    }                                                                                           \
  }

#define DEFINE_COPIES(bits)                                       \
  DEFINE_LOAD(bits, uint##bits##_t, uint##bits##_t, SAME, NO_RUN) \
  DEFINE_STORE(bits, uint##bits##_t, uint##bits##_t, SAME, NO_RUN)

DEFINE_COPIES(8)
DEFINE_COPIES(16)
DEFINE_COPIES(32)
DEFINE_COPIES(64)
DEFINE_LOAD(float16, uint16_t, float, WIDEN_FLOAT16, widen_float16_run)
DEFINE_STORE(float16, uint16_t, float, NARROW_FLOAT16, narrow_float16_run)
DEFINE_LOAD(bfloat16, uint16_t, float, WIDEN_BFLOAT16, NO_RUN)
DEFINE_STORE(bfloat16, uint16_t, float, NARROW_BFLOAT16, NO_RUN)

static const ow_stager stagers[] = {
    [OW_BOOL] = {load_8, store_8},
    [OW_INT8] = {load_8, store_8},
    [OW_INT16] = {load_16, store_16},
    [OW_INT32] = {load_32, store_32},
    [OW_INT64] = {load_64, store_64},
    [OW_UINT8] = {load_8, store_8},
    [OW_UINT16] = {load_16, store_16},
    [OW_UINT32] = {load_32, store_32},
    [OW_UINT64] = {load_64, store_64},
    [OW_FLOAT16] = {load_float16, store_float16},
    [OW_BFLOAT16] = {load_bfloat16, store_bfloat16},
    [OW_FLOAT32] = {load_32, store_32},
    [OW_FLOAT64] = {load_64, store_64},
};

/* An id is out of range just when it, or its distance to the last row, has the sign bit set. */
static bool ids_in_range(const void *ids, ow_dtype dtype, int64_t count, int64_t row_count) {
  if (dtype == OW_INT32) {
    const uint32_t *narrow = ids, last = (uint32_t)ow_smaller(row_count - 1, INT32_MAX);
    uint32_t signs = 0;
    for (int64_t i = 0; i < count; i++) signs |= narrow[i] | (last - narrow[i]);
    return signs >> 31 == 0;
  }
  const uint64_t *wide = ids, last = (uint64_t)(row_count - 1);
  uint64_t signs = 0;
  for (int64_t i = 0; i < count; i++) signs |= wide[i] | (last - wide[i]);
  return signs >> 63 == 0;
}

extern const ow_reducer OW_PER_ISA(ow_reducers)[];
void OW_PER_ISA(ow_contract)(const ow_contraction *contraction);

const ow_routines OW_PER_ISA(ow_routines) = {stagers, OW_PER_ISA(ow_reducers), ids_in_range,
                                             OW_PER_ISA(ow_contract)};
