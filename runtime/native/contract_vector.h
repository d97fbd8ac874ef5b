/* The vectors that contractions are computed in, for the float that has REAL_BITS. */
#ifndef OW_CONTRACT_VECTOR_H
#define OW_CONTRACT_VECTOR_H

#include <string.h>

#include "contract.h"

#if REAL_BITS == 32
typedef float real;
typedef int32_t real_bits;
#define BY_WIDTH(narrow, wide) narrow
#else
typedef double real;
typedef int64_t real_bits;
#define BY_WIDTH(narrow, wide) wide
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vector_bits __attribute__((vector_size(VECTOR_BYTES)));

#define LANES (VECTOR_BYTES * 8 / REAL_BITS)
#define SQUARE (128 / REAL_BITS) /* lanes in 16 bytes, within which shuffles are cheap */

#ifdef __clang__ /* given a count, it unrolls before inlining, and the sums stay in memory */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

#define FOUR_LANES(F, x, n) F((n), x), F((n + 1), x), F((n + 2), x), F((n + 3), x)
#if LANES == 16
#define EACH_LANE(F, x) \
  FOUR_LANES(F, x, 0), FOUR_LANES(F, x, 4), FOUR_LANES(F, x, 8), FOUR_LANES(F, x, 12)
#elif LANES == 8
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0), FOUR_LANES(F, x, 4)
#elif LANES == 4
#define EACH_LANE(F, x) FOUR_LANES(F, x, 0)
#else
#define EACH_LANE(F, x) F(0, x), F(1, x)
#endif

#if defined __AVX512F__
#include <immintrin.h>
#define MULTIPLY_ADD(a, b, sum) BY_WIDTH(_mm512_fmadd_ps, _mm512_fmadd_pd)(a, b, sum)
#elif defined __AVX2__
#include <immintrin.h>
#define MULTIPLY_ADD(a, b, sum) BY_WIDTH(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, sum)
#elif defined __aarch64__
#include <arm_neon.h>
#define MULTIPLY_ADD(a, b, sum) BY_WIDTH(vfmaq_f32, vfmaq_f64)(sum, a, b)
#else
#define MULTIPLY_ADD(a, b, sum) ((a) * (b) + (sum))
#endif

#define SAME(lane, value) value
OW_INLINE vector repeated(real value) { return (vector){EACH_LANE(SAME, value)}; }

OW_INLINE vector load(const real *from) {
  vector loaded;
  memcpy(&loaded, from, sizeof loaded);
  return loaded;
}

OW_INLINE void store(real *to, vector value) { memcpy(to, &value, sizeof value); }

/* These two touch only the first `count` elements, from 1 to LANES. The other lanes are loaded as 0. */
#define IF_BEFORE(lane, count) (lane < count ? from[lane] : 0)
#define NUMBER(lane, first) (first + lane)
OW_INLINE vector load_first(const real *from, int count) {
#if defined __AVX512F__
  return BY_WIDTH(_mm512_maskz_loadu_ps, _mm512_maskz_loadu_pd)((1 << count) - 1, from);
#elif defined __AVX2__
  const vector_bits mask = (vector_bits){EACH_LANE(NUMBER, 0)} < (real_bits)count;
  return BY_WIDTH(_mm256_maskload_ps, _mm256_maskload_pd)(from, (__m256i)mask);
#else
  return (vector){EACH_LANE(IF_BEFORE, count)};
#endif
}

OW_INLINE void store_first(real *to, vector value, int count) {
#ifdef __AVX512F__
  BY_WIDTH(_mm512_mask_storeu_ps, _mm512_mask_storeu_pd)(to, (1 << count) - 1, value);
#else
  if (count == LANES) store(to, value);
  else UNROLLED for (int lane = 0; lane < LANES - 1; lane++) if (lane < count) to[lane] = value[lane];
#endif
}

#define AT_OFFSET(lane, from) from[offsets[lane]]
OW_INLINE vector gather(const real *from, const int64_t *offsets) {
  return (vector){EACH_LANE(AT_OFFSET, from)};
}

/* SQUARE neighbouring elements at each SQUARE-th offset. */
OW_INLINE vector load_squares(const real *from, const int64_t *offsets) {
#define SQUARE_AT(n) _mm_loadu_si128((const void *)(from + offsets[n * SQUARE]))
#if defined __AVX512F__
  const __m512i low = _mm512_inserti32x4(_mm512_castsi128_si512(SQUARE_AT(0)), SQUARE_AT(1), 1);
  return (vector)_mm512_inserti32x4(_mm512_inserti32x4(low, SQUARE_AT(2), 2), SQUARE_AT(3), 3);
#elif defined __AVX2__
  return (vector)_mm256_inserti128_si256(_mm256_castsi128_si256(SQUARE_AT(0)), SQUARE_AT(1), 1);
#else
  return load(from + offsets[0]);
#endif
}

/* Interleaves the first or the second `half` of each 16 bytes of two vectors. */
#define ZIPPED(lane, half) \
  (lane % 2 * LANES + lane / SQUARE * SQUARE + (half * SQUARE + lane % SQUARE) / 2)
#ifdef __clang__
#define ZIP(a, b, half) __builtin_shufflevector(a, b, EACH_LANE(ZIPPED, half))
#else
#define ZIP(a, b, half) __builtin_shuffle(a, b, (vector_bits){EACH_LANE(ZIPPED, half)})
#endif

/* As `gather` at SQUARE neighbouring elements, in a few loads and shuffles. */
OW_INLINE void gather_neighbours(const real *from, const int64_t *offsets, vector gathered[SQUARE]) {
  UNROLLED for (int i = 0; i < SQUARE; i++) gathered[i] = load_squares(from, offsets + i);
  UNROLLED for (int done = 1; done < SQUARE; done *= 2) {
    vector zipped[SQUARE];
    UNROLLED for (int i = 0; i < SQUARE / 2; i++) {
      zipped[2 * i] = ZIP(gathered[i], gathered[i + SQUARE / 2], 0);
      zipped[2 * i + 1] = ZIP(gathered[i], gathered[i + SQUARE / 2], 1);
    }
    UNROLLED for (int i = 0; i < SQUARE; i++) gathered[i] = zipped[i];
  }
}

OW_INLINE real sum_of_lanes(vector value) {
#ifdef __AVX512F__
  return BY_WIDTH(_mm512_reduce_add_ps, _mm512_reduce_add_pd)(value);
#else
  real lanes[LANES];
  store(lanes, value);
  UNROLLED for (int width = LANES / 2; width > 0; width /= 2)
    UNROLLED for (int lane = 0; lane < width; lane++) lanes[lane] += lanes[lane + width];
  return lanes[0];
#endif
}

#endif
