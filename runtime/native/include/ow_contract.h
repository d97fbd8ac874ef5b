/* A sum of products of two operands, which the runtime blocks in registers. */
#ifndef OW_CONTRACT_H
#define OW_CONTRACT_H

#include <stdbool.h>

#include "ow_abi.h"

#define OW_MAX_CONTRACTED 64

/* Strides count elements, are not negative, and are 0 for an operand that lacks the axis. */
typedef struct {
  int64_t size, a, b, result;
} ow_contracted_axis;

/* At each position of `axes`, adds a * b to the result, which overlaps neither. An axis of size 0
 * or less has no positions. The order of the additions follows from this record alone. Only a
 * result that `accumulates` may have strides that bring two kept positions to one element. */
struct ow_contraction {
  ow_dtype dtype; /* float32 or float64 */
  int rank;
  const ow_contracted_axis *axes;
  const void *a, *b;
  void *result;
  bool accumulates; /* or else the result starts from 0, also along an empty sum */
  /* In a masked operand, -0 marks a term that is left out, whatever the other factor is. */
  bool is_a_masked, is_b_masked;
  /* The same sums are made elsewhere too, and must agree. So the bits of each follow only from its
   * terms, and from the sizes and the listed order of the summed axes. */
  bool is_repeated;
};

#endif
