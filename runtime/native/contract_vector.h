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
#define UNROLLED _Pragma("GCC unroll 8")

#if LANES == 8
#define EACH_LANE(F, x) F(0, x), F(1, x), F(2, x), F(3, x), F(4, x), F(5, x), F(6, x), F(7, x)
#elif LANES == 4
#define EACH_LANE(F, x) F(0, x), F(1, x), F(2, x), F(3, x)
#else
#define EACH_LANE(F, x) F(0, x), F(1, x)
#endif

#if defined __AVX2__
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

#define STRIDED(lane, from) from[lane * stride]
OW_INLINE vector gather(const real *from, int64_t stride) {
  return (vector){EACH_LANE(STRIDED, from)};
}

/* SQUARE elements at `from`, and in a wider vector as many again, SQUARE strides further. */
OW_INLINE vector load_squares(const real *from, int64_t stride OW_UNUSED) {
#ifdef __AVX2__
  const __m256i low = _mm256_castsi128_si256(_mm_loadu_si128((const void *)from));
  return (vector)_mm256_inserti128_si256(
      low, _mm_loadu_si128((const void *)(from + SQUARE * stride)), 1);
#else
  return load(from);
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
OW_INLINE void gather_neighbours(const real *from, int64_t stride, vector gathered[SQUARE]) {
  UNROLLED for (int i = 0; i < SQUARE; i++) gathered[i] = load_squares(from + i * stride, stride);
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
  real lanes[LANES];
  store(lanes, value);
  UNROLLED for (int width = LANES / 2; width > 0; width /= 2)
    UNROLLED for (int lane = 0; lane < width; lane++) lanes[lane] += lanes[lane + width];
  return lanes[0];
}

#endif
