/* Counter-based random numbers, from Philox4x32-10 (Salmon et al., "Parallel random numbers: as
 * easy as 1, 2, 3"). Element i depends only on the seed and on i, so threads cannot change it. */
#ifndef OW_RANDOM_H
#define OW_RANDOM_H

#define OW_MATH_WITHOUT_FMA /* so that every instruction set rounds alike */
#include "ow_math.h"
#include "sparse/ow_rows.h"

#define OW_CHUNK 512 /* elements drawn at a time. Truncated normals depend on it. */
#define OW_CHUNK_COST (16 * OW_CHUNK)
#define OW_SPARES 32 /* normals drawn at a time to replace others. They depend on this too. */

/* The key, and the upper half of the counter. The lower half numbers blocks of four words. */
typedef struct {
  uint32_t key[2];
  uint64_t high;
  int64_t skipped; /* how many of its chunks come before the one numbered 0 */
} ow_stream;

/* A word of several blocks, each in the low half of a 64-bit lane. Compilers that vectorise 32-bit
 * words spend most of their time shuffling the halves of products. */
#if defined(__AVX512F__) && defined(__clang__)
#define OW_LANES 8
#define OW_MULTIPLY_LOW __builtin_ia32_pmuludq512
#elif defined(__AVX512F__)
#define OW_LANES 8
typedef long long ow_products __attribute__((vector_size(64)));
#define OW_MULTIPLY_LOW(a, b) __builtin_ia32_pmuludq512_mask(a, b, (ow_products){0}, 0xff)
#elif defined(__AVX2__)
#define OW_LANES 4
#define OW_MULTIPLY_LOW __builtin_ia32_pmuludq256
#elif defined(__SSE2__)
#define OW_LANES 2
#define OW_MULTIPLY_LOW __builtin_ia32_pmuludq128
#else
#define OW_LANES 2
#endif
typedef uint64_t ow_lanes __attribute__((vector_size(OW_LANES * 8)));

OW_INLINE ow_lanes ow_times(ow_lanes words, uint32_t factor) {
#ifdef OW_MULTIPLY_LOW
  typedef int halves __attribute__((vector_size(OW_LANES * 8)));
  return (ow_lanes)OW_MULTIPLY_LOW((halves)words, (halves)((ow_lanes){0} + factor));
#else
  return (words & UINT32_MAX) * factor;
#endif
}

#define OW_WORDS_AT_ONCE (4 * OW_LANES)

/* `count` words from block `first` on, rounded up to a multiple of OW_WORDS_AT_ONCE. */
OW_ROUTINE void ow_philox(ow_stream stream, uint64_t first, int count, uint32_t *restrict words) {
  const ow_lanes zeros = {0};
  ow_lanes blocks = zeros;
  for (int lane = 0; lane < OW_LANES; lane++) blocks[lane] = first + (uint64_t)lane;
  for (; count > 0; count -= OW_WORDS_AT_ONCE, blocks += OW_LANES) {
    ow_lanes a = blocks, b = blocks >> 32, c = zeros + stream.high, d = c >> 32;
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; round++) {
      const ow_lanes from_a = ow_times(a, 0xd2511f53u), from_c = ow_times(c, 0xcd9e8d57u);
      a = from_c >> 32 ^ (b ^ (stream.key[0] + round * 0x9e3779b9u));
      c = from_a >> 32 ^ (d ^ (stream.key[1] + round * 0xbb67ae85u));
      b = from_c;
      d = from_a;
    }
    const ow_lanes front = (a & UINT32_MAX) | b << 32, back = (c & UINT32_MAX) | d << 32;
    for (int lane = 0; lane < OW_LANES; lane++, words += 4)
      memcpy(words, (uint64_t[]){front[lane], back[lane]}, 16); /* every target is little-endian */
  }
}

/* The seed is encrypted first, so that nearby seeds give unrelated streams. This key and layout
 * are TensorFlow's, which makes the uniform numbers the same as its own. */
OW_INLINE ow_stream ow_stream_of(int64_t seed0, int64_t seed1) {
  uint32_t words[OW_WORDS_AT_ONCE];
  ow_philox((ow_stream){{0x3ec8f720u, 0x02461e29u}, (uint64_t)seed1, 0}, (uint64_t)seed0, 4, words);
  return (ow_stream){{words[0], words[1]}, (uint64_t)words[3] << 32 | words[2], 0};
}

OW_INLINE int64_t ow_chunk_count(int64_t size) { return (size + OW_CHUNK - 1) / OW_CHUNK; }

/* The words of one chunk of `size` elements, `each` to an element. Returns its element count. */
OW_INLINE int ow_draw_chunk(ow_stream stream, int64_t chunk, int64_t size, int each,
                            uint32_t *words) {
  const int count = (int)ow_min_i64(OW_CHUNK, size - chunk * OW_CHUNK);
  chunk += stream.skipped;
  ow_philox(stream, (uint64_t)chunk * (OW_CHUNK / 4) * (uint64_t)each, count * each, words);
  return count;
}

/* Multiples of 2^-bits in [0, 1). With as many bits as a type's fraction has, all are exact. */
OW_INLINE float ow_unit_f32(const uint32_t *word, int bits) {
  return (float)(int32_t)(*word & ((1u << bits) - 1)) * (1 / (float)(1 << bits));
}

OW_INLINE double ow_unit_f64(const uint32_t *words) {
  return owm_from_bits_f64((uint64_t)(0x3ff00000u | (words[0] & 0xfffffu)) << 32 | words[1]) - 1;
}

/* Box and Muller's transform, of whole pairs. A draw of zero is moved up a little. */
OW_ROUTINE void ow_normals_f32(const uint32_t *restrict words, int count, float *restrict normals) {
  for (int64_t pair = 0; pair < (count + 1) / 2; pair++) {
    const float unit = ow_unit_f32(&words[2 * pair], 23);
    const float radius = __builtin_sqrtf(-2 * ow_log_f32(unit + (unit == 0 ? 1e-7f : 0)));
    const float angle = 6.28318530717958647692f * ow_unit_f32(&words[2 * pair + 1], 23);
    normals[2 * pair] = radius * ow_sin_near_f32(angle);
    normals[2 * pair + 1] = radius * ow_cos_near_f32(angle);
  }
}

OW_ROUTINE void ow_normals_f64(const uint32_t *restrict words, int count,
                               double *restrict normals) {
  for (int64_t pair = 0; pair < (count + 1) / 2; pair++) {
    const double unit = ow_unit_f64(&words[4 * pair]);
    const double radius = __builtin_sqrt(-2 * ow_log_f64(unit + (unit == 0 ? 0x1p-53 : 0)));
    const double angle = 6.28318530717958647692 * ow_unit_f64(&words[4 * pair + 2]);
    normals[2 * pair] = radius * ow_sin_near_f64(angle);
    normals[2 * pair + 1] = radius * ow_cos_near_f64(angle);
  }
}

/* ---- Filling a tensor, a range of chunks at a time ---- */

typedef struct {
  ow_stream stream;
  const ow_tensor *output;
  int64_t minval, maxval; /* integers only */
} ow_draws;

/* Where element `i` of a block lies in the whole. Returns how many follow it there with no gap. */
OW_INLINE int64_t ow_place_in_whole(int64_t i, int64_t rank, const int64_t *shape,
                                    const int64_t *full_shape, const int64_t *offsets, int64_t *at) {
  int64_t run = 1, stride = 1;
  bool is_gapless = true;
  *at = 0;
  for (int64_t axis = rank - 1; axis >= 0; axis--) {
    const int64_t index = i % shape[axis];
    *at += (offsets[axis] + index) * stride;
    if (is_gapless) run += (shape[axis] - 1 - index) * stride;
    is_gapless = is_gapless && shape[axis] == full_shape[axis];
    i /= shape[axis];
    stride *= full_shape[axis];
  }
  return run;
}

/* A chunk in the compute type. */
typedef union {
  float f32[OW_CHUNK];
  double f64[OW_CHUNK];
} ow_reals;

OW_ROUTINE void ow_store_chunk(const ow_tensor *output, int64_t chunk, int count,
                               const ow_reals *reals) {
  const int64_t bytes = ow_itemsize(output->dtype);
  const ow_tensor part = {.data = (char *)output->data + chunk * OW_CHUNK * bytes, .size = count,
                          .dtype = output->dtype};
  if (ow_is_half(part.dtype)) ow_close_sums(&part, reals);
  else memcpy(part.data, reals, (size_t)(count * bytes));
}

OW_ROUTINE void ow_fill_uniform(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                int64_t end) {
  const ow_draws *job = shared;
  const ow_dtype dtype = job->output->dtype;
  const int each = dtype == OW_FLOAT64 ? 2 : 1;
  const int bits = dtype == OW_BFLOAT16 ? 7 : dtype == OW_FLOAT16 ? 10 : 23;
  uint32_t words[2 * OW_CHUNK];
  ow_reals reals;
  for (int64_t chunk = begin; chunk < end; chunk++) {
    const int count = ow_draw_chunk(job->stream, chunk, job->output->size, each, words);
    if (dtype == OW_FLOAT64)
      for (int64_t i = 0; i < count; i++) reals.f64[i] = ow_unit_f64(&words[2 * i]);
    else
      for (int64_t i = 0; i < count; i++) reals.f32[i] = ow_unit_f32(&words[i], bits);
    ow_store_chunk(job->output, chunk, count, &reals);
  }
}

/* One chunk of `size` normals. Returns its element count. */
OW_ROUTINE int ow_draw_normals(ow_stream stream, int64_t chunk, int64_t size, bool is_wide,
                               ow_reals *reals) {
  uint32_t words[2 * OW_CHUNK];
  const int count = ow_draw_chunk(stream, chunk, size, is_wide ? 2 : 1, words);
  if (is_wide) ow_normals_f64(words, count, reals->f64);
  else ow_normals_f32(words, count, reals->f32);
  return count;
}

OW_ROUTINE void ow_fill_normal(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                               int64_t end) {
  const ow_draws *job = shared;
  const bool is_wide = job->output->dtype == OW_FLOAT64;
  ow_reals reals;
  for (int64_t chunk = begin; chunk < end; chunk++) {
    const int count = ow_draw_normals(job->stream, chunk, job->output->size, is_wide, &reals);
    ow_store_chunk(job->output, chunk, count, &reals);
  }
}

/* Replacements come from the start of the same chunk in the streams that follow. */
OW_ROUTINE void ow_fill_truncated(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                  int64_t end) {
  const ow_draws *job = shared;
  const bool is_wide = job->output->dtype == OW_FLOAT64;
  ow_reals reals, spares;
  for (int64_t chunk = begin; chunk < end; chunk++) {
    ow_stream stream = job->stream;
    const int count = ow_draw_normals(stream, chunk, job->output->size, is_wide, &reals);
    for (int i = 0, left = 0; i < count; i++)
      while (__builtin_fabs(is_wide ? reals.f64[i] : reals.f32[i]) > 2) {
        if (!left) {
          stream.high++;
          left = ow_draw_normals(stream, chunk, chunk * OW_CHUNK + OW_SPARES, is_wide, &spares);
        }
        if (is_wide) reals.f64[i] = spares.f64[--left];
        else reals.f32[i] = spares.f32[--left];
      }
    ow_store_chunk(job->output, chunk, count, &reals);
  }
}

OW_INLINE uint64_t ow_join_words(const uint32_t *words) {
  return (uint64_t)words[1] << 32 | words[0];
}

OW_ROUTINE void ow_fill_integers(const ow_frame *frame OW_UNUSED, void *shared, int64_t begin,
                                 int64_t end) {
  const ow_draws job = *(const ow_draws *)shared;
  const bool is_wide = job.output->dtype == OW_INT64;
  const uint64_t lowest = (uint64_t)job.minval;
  const __uint128_t span = (uint64_t)job.maxval - lowest;
  uint32_t words[4 * OW_CHUNK];
  for (int64_t chunk = begin; chunk < end; chunk++) {
    const int count = ow_draw_chunk(job.stream, chunk, job.output->size, is_wide ? 4 : 2, words);
    for (int64_t i = 0, at = chunk * OW_CHUNK; i < count; i++, at++) {
      if (is_wide) {
        const __uint128_t carry = span * ow_join_words(&words[4 * i]) >> 64;
        const __uint128_t above = (span * ow_join_words(&words[4 * i + 2]) + carry) >> 64;
        ((int64_t *)job.output->data)[at] = (int64_t)(lowest + above);
      } else {
        const __uint128_t above = span * ow_join_words(&words[2 * i]) >> 64;
        ((int32_t *)job.output->data)[at] = (int32_t)(lowest + above);
      }
    }
  }
}

OW_INLINE void ow_fill(ow_frame *ow_call, ow_range fill, ow_draws job) {
  ow_call->services->parallel(ow_call, fill, &job, ow_chunk_count(job.output->size), OW_CHUNK_COST);
}

#endif
