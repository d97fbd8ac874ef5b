/* A matrix product through a CBLAS with 64-bit integers, whose functions the caller has found. */
#include <stdbool.h>
#include <string.h>

#include "ow_contract.h"

#define SMALL_PRODUCT (1 << 20) /* multiplications */

enum { GEMM, GEMV, TRANSPOSE_A, TRANSPOSE_B };        /* the scalars; the first two are addresses */
enum { ROW_MAJOR = 101, AS_IT_IS = 111, TRANSPOSED }; /* CBLAS's constants */

#define GEMM_OF(T)                                                                          \
  void (*)(int, int, int, int64_t, int64_t, int64_t, T, const T *, int64_t, const T *, int64_t, \
           T, T *, int64_t)
#define GEMV_OF(T) \
  void (*)(int, int, int64_t, int64_t, T, const T *, int64_t, const T *, int64_t, T, T *, int64_t)

static int sense(bool is_transposed) { return is_transposed ? TRANSPOSED : AS_IT_IS; }

/* A tensor's rows are those of all its matrices, one after another. */
static int64_t columns_of(const ow_tensor *tensor) { return tensor->shape[tensor->rank - 1]; }

static void times_vector(uintptr_t gemv, const ow_tensor *matrix, bool is_transposed,
                         const ow_tensor *vector, const ow_tensor *product) {
  const int64_t columns = columns_of(matrix), rows = matrix->size / columns;
  if (product->dtype == OW_FLOAT32)
    ((GEMV_OF(float))gemv)(ROW_MAJOR, sense(is_transposed), rows, columns, 1, matrix->data, columns,
                           vector->data, 1, 0, product->data, 1);
  else
    ((GEMV_OF(double))gemv)(ROW_MAJOR, sense(is_transposed), rows, columns, 1, matrix->data,
                            columns, vector->data, 1, 0, product->data, 1);
}

/* BLAS would spend as long on packing the factors and waking its threads as on the product. */
static void contract(const ow_frame *frame, const ow_contracted_axis axes[3]) {
  const ow_tensor *a = &frame->tensors[0], *b = &frame->tensors[1], *y = &frame->tensors[2];
  const ow_contraction job = {
      .dtype = a->dtype, .rank = 3, .axes = axes, .a = a->data, .b = b->data, .result = y->data};
  frame->services->contract(frame, &job);
}

static int multiply(ow_frame *frame) {
  const ow_tensor *a = &frame->tensors[0], *b = &frame->tensors[1], *product = &frame->tensors[2];
  const uintptr_t gemm = (uintptr_t)frame->scalars[GEMM].as_int64;
  const uintptr_t gemv = (uintptr_t)frame->scalars[GEMV].as_int64;
  const bool flips_a = frame->scalars[TRANSPOSE_A].as_int64;
  const bool flips_b = frame->scalars[TRANSPOSE_B].as_int64;
  if (product->size == 0) return OW_BODY_OK;
  const int64_t n = columns_of(product), m = product->size / n, k = a->size / m;
  /* Some gemv scale what the result held by zero, and so would keep a NaN. */
  if (k == 0 || m == 1 || n == 1)
    memset(product->data, 0, (size_t)(product->size * ow_itemsize(product->dtype)));
  if (k == 0) return OW_BODY_OK;
  if (n == 1)
    times_vector(gemv, a, flips_a, b, product);
  else if (m == 1)
    times_vector(gemv, b, !flips_b, a, product);
  else if (k <= SMALL_PRODUCT / product->size)
    contract(frame, (ow_contracted_axis[]){{m, flips_a ? 1 : k, 0, n},
                                           {k, flips_a ? m : 1, flips_b ? 1 : n, 0},
                                           {n, 0, flips_b ? k : 1, 1}});
  else if (product->dtype == OW_FLOAT32)
    ((GEMM_OF(float))gemm)(ROW_MAJOR, sense(flips_a), sense(flips_b), m, n, k, 1, a->data,
                           columns_of(a), b->data, columns_of(b), 0, product->data, n);
  else
    ((GEMM_OF(double))gemm)(ROW_MAJOR, sense(flips_a), sense(flips_b), m, n, k, 1, a->data,
                            columns_of(a), b->data, columns_of(b), 0, product->data, n);
  return OW_BODY_OK;
}

__attribute__((visibility("default"))) const ow_entry ow_product_entry = {.body = multiply};
