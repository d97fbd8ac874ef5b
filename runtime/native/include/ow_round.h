/* Casts to the 16-bit floats within a kernel. Each rounds once, to nearest even, and gives the
 * float that holds the result. None branches, so all vectorise where their argument's type does. */
#ifndef OW_ROUND_H
#define OW_ROUND_H

#include <string.h>

#include "ow_scalar.h"

/* Adding `lift` pushes the unwanted bits out of the sum, and so has the processor round them away.
 * It is the argument's power of two, kept between LEAST and MOST, times 2 ** (the bits to drop). */
#define OW_ROUND(NAME, T, S, BITS, EXPONENT, LEAST, MOST, DROPPED, GREATEST)                \
  OW_INLINE float ow_to_##NAME##_##S(T a) {                                                 \
    BITS bits;                                                                              \
    T power;                                                                                \
    memcpy(&bits, &a, sizeof a);                                                            \
    bits &= EXPONENT;                                                                       \
    memcpy(&power, &bits, sizeof a);                                                        \
    const T lift = ow_min_##S(ow_max_##S(power, LEAST), MOST) * DROPPED;                    \
    const float size = (float)((ow_abs_##S(a) + lift) - lift);                              \
    return copysignf(size > GREATEST ? INFINITY : size, (float)a);                          \
  }
OW_ROUND(float16, float, f32, uint32_t, 0x7f800000u, 0x1p-14f, 0x1p16f, 0x1p13f, 65504)
OW_ROUND(float16, double, f64, uint64_t, 0x7ff0000000000000u, 0x1p-14, 0x1p16, 0x1p42, 65504)
OW_ROUND(bfloat16, double, f64, uint64_t, 0x7ff0000000000000u, 0x1p-126, 0x1p128, 0x1p45, INFINITY)

/* Here `lift` could overflow, but a bfloat16 is simply the top half of a float. */
OW_INLINE float ow_to_bfloat16_f32(float a) {
  uint32_t bits;
  float near;
  memcpy(&bits, &a, sizeof a);
  bits = (bits + 0x7fffu + (bits >> 16 & 1u)) & 0xffff0000u;
  memcpy(&near, &bits, sizeof a);
  return a != a ? a : near;
}

OW_INLINE float ow_to_bfloat16_i32(int32_t a) { return ow_to_bfloat16_f64(a); }
OW_INLINE float ow_to_bfloat16_u32(uint32_t a) { return ow_to_bfloat16_f64(a); }

/* A double cannot hold the low bits of a large integer, so one bit stands for them. */
OW_INLINE float ow_to_bfloat16_u64(uint64_t a) {
  return ow_to_bfloat16_f64((double)(a >> 53 ? (a | ((a & 2047) + 2047)) & ~UINT64_C(2047) : a));
}

OW_INLINE float ow_to_bfloat16_i64(int64_t a) {
  const float size = ow_to_bfloat16_u64(a < 0 ? -(uint64_t)a : (uint64_t)a);
  return a < 0 ? -size : size;
}

#endif
