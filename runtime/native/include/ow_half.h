/* The 16-bit floats, which are storage only. Narrowing rounds to nearest even, a NaN stays a NaN,
 * and no result depends on whether the processor flushes denormals. */
#ifndef OW_HALF_H
#define OW_HALF_H

#include <stdint.h>
#include <string.h>

typedef struct {
  uint16_t bits;
} ow_float16;

typedef struct {
  uint16_t bits;
} ow_bfloat16;

static inline uint32_t ow_half_bits_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static inline float ow_half_float_of(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

#define OW_HALF_REBIAS ((127u - 15u) << 23) /* the gap between the two exponent biases */

static inline float ow_float16_to_float(ow_float16 value) {
  const uint32_t sign = (uint32_t)(value.bits & 0x8000u) << 16;
  const uint32_t magnitude = value.bits & 0x7fffu;
  uint32_t bits = (magnitude << 13) + OW_HALF_REBIAS;
  if (magnitude < 0x0400u) bits = ow_half_bits_of((float)(int32_t)magnitude * 0x1p-24f);
  if (magnitude >= 0x7c00u) bits |= 0x7f800000u;
  if (magnitude > 0x7c00u) bits |= 0x00400000u; /* a quiet NaN, as the hardware gives */
  return ow_half_float_of(sign | bits);
}

static inline ow_float16 ow_float_to_float16(float value) {
  const uint32_t sign = (ow_half_bits_of(value) >> 16) & 0x8000u;
  const uint32_t magnitude = ow_half_bits_of(value) & 0x7fffffffu;
  uint32_t bits = (magnitude - OW_HALF_REBIAS + 0x0fffu + ((magnitude >> 13) & 1u)) >> 13;
  /* Floats near 0.5 are spaced as float16 denormals are, so this sum does their rounding. */
  if (magnitude < 0x38800000u)
    bits = ow_half_bits_of(ow_half_float_of(magnitude) + 0.5f) - ow_half_bits_of(0.5f);
  if (magnitude >= 0x47800000u) bits = 0x7c00u;
  if (magnitude > 0x7f800000u) bits = 0x7e00u | ((magnitude >> 13) & 0x03ffu);
  return (ow_float16){(uint16_t)(sign | bits)};
}

static inline float ow_bfloat16_to_float(ow_bfloat16 value) {
  return ow_half_float_of((uint32_t)value.bits << 16);
}

static inline ow_bfloat16 ow_float_to_bfloat16(float value) {
  const uint32_t bits = ow_half_bits_of(value);
  const uint32_t rounded = bits + 0x7fffu + ((bits >> 16) & 1u);
  const int is_nan = (bits & 0x7fffffffu) > 0x7f800000u;
  return (ow_bfloat16){(uint16_t)((is_nan ? bits | 0x00400000u : rounded) >> 16)};
}

#endif
