/* The primitives on the bits of integers. */
#ifndef OW_BITS_H
#define OW_BITS_H

#include "ow_scalar.h"

/* As in NumPy, a count that is negative or not below the width shifts every bit out. A right shift
 * then leaves the sign, which a shift by one less than the width and another by one give. */
#define OW_BIT_PRIMITIVES(T, S, ...)                                         \
  OW_INLINE T ow_bitand_##S(T a, T b) { return a & b; }                      \
  OW_INLINE T ow_bitor_##S(T a, T b) { return a | b; }                       \
  OW_INLINE T ow_bitxor_##S(T a, T b) { return a ^ b; }                      \
  OW_INLINE T ow_lshift_##S(T a, T b) {                                      \
    const T last = 8 * sizeof(T) - 1, count = b & last;                      \
    const T shifted = sizeof(T) == 8 ? (T)((uint64_t)a << count) : (T)((uint32_t)a << count); \
    return count == b ? shifted : 0;                                         \
  }                                                                          \
  OW_INLINE T ow_rshift_##S(T a, T b) {                                      \
    const T last = 8 * sizeof(T) - 1, count = b & last;                      \
    return (T)(count == b ? a >> count : a >> last >> 1);                    \
  }
OW_EACH_SIGNED(OW_BIT_PRIMITIVES, )
OW_EACH_UNSIGNED(OW_BIT_PRIMITIVES, )

/* The first half of a block of the generator in ow_random.h. The counter is the first and the last
 * of the block's words, which keeps a product of each of the first two rounds out of a loop. */
OW_INLINE int64_t ow_philox_i64(int64_t key, int64_t counter) {
  const uint32_t key_low = (uint32_t)key, key_high = (uint32_t)((uint64_t)key >> 32);
  uint32_t a = (uint32_t)counter, b = 0, c = 0, d = (uint32_t)((uint64_t)counter >> 32);
#pragma GCC unroll 10
  for (uint32_t round = 0; round < 10; round++) {
    const uint64_t from_a = (uint64_t)a * 0xd2511f53u, from_c = (uint64_t)c * 0xcd9e8d57u;
    a = (uint32_t)(from_c >> 32) ^ b ^ (key_low + round * 0x9e3779b9u);
    c = (uint32_t)(from_a >> 32) ^ d ^ (key_high + round * 0xbb67ae85u);
    b = (uint32_t)from_c;
    d = (uint32_t)from_a;
  }
  return (int64_t)((uint64_t)b << 32 | a);
}

#endif
