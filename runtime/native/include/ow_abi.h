/* The contract between generated loops and the drivers that call them.
 *
 * A compiled pack exports one ow_table per instruction set and links to nothing of ours.
 * Any change to a layout or a meaning in this file needs a new OW_ABI_VERSION. */
#ifndef OW_ABI_H
#define OW_ABI_H

#include <stddef.h>
#include <stdint.h>

#define OW_ABI_VERSION 3
#define OW_MAX_RANK 64
#define OW_MAX_OPERANDS 96   /* tensors that one loop sees */
#define OW_MAX_SCALARS 192   /* values that one entry reads from `scalars` */
#define OW_PARAMS_BYTES 2048 /* room for what a prologue computes */
#define OW_MESSAGE_BYTES 512
#define OW_LOOKAHEAD 32 /* entries past `rows` that a loop may read from `ids` and `positions` */

typedef enum {
  OW_BOOL,
  OW_INT8,
  OW_INT16,
  OW_INT32,
  OW_INT64,
  OW_UINT8,
  OW_UINT16,
  OW_UINT32,
  OW_UINT64,
  OW_FLOAT16,
  OW_BFLOAT16,
  OW_FLOAT32,
  OW_FLOAT64
} ow_dtype;

typedef struct {
  const int64_t *items;
  int64_t count;
} ow_int_list;

typedef struct {
  const double *items;
  int64_t count;
} ow_float_list;

/* A scalar input in its compute type (float32 for the 16-bit floats), an attribute, or a
 * dimension. Dimensions and int attributes are int64, float attributes float64. */
typedef union {
  uint8_t as_bool;
  int8_t as_int8;
  int16_t as_int16;
  int32_t as_int32;
  int64_t as_int64;
  uint8_t as_uint8;
  uint16_t as_uint16;
  uint32_t as_uint32;
  uint64_t as_uint64;
  float as_float32;
  double as_float64;
  const char *as_string;   /* UTF-8 */
  ow_int_list as_ints;     /* list(int), list(bool) and shape (unknown: -1) */
  ow_float_list as_floats; /* list(float) */
} ow_value;

/* `rows` rows of `n` elements each. Row r of operand k starts at data[k] + r * step[k]. It is
 * contiguous, aligned and in the compute type; a per-row operand holds one value there. A step
 * may be zero for an operand that is only read. Written operands overlap no other operand. */
typedef struct {
  const void *params;
  int64_t rows, n;
  /* Sparse updates only, else NULL: the r-th row is row ids[r] of the state operands and row
   * positions[r] of the others. Ids may repeat. The loop prefetches. */
  const int64_t *ids, *positions;
  char *scratch; /* RowKernel.scratch_rows * n * 8 bytes, private to this thread */
  char *data[OW_MAX_OPERANDS];
  int64_t step[OW_MAX_OPERANDS];
} ow_block;

/* A contiguous tensor in its storage type. */
typedef struct {
  void *data;
  const int64_t *shape;
  int64_t rank, size;
  ow_dtype dtype;
} ow_tensor;

static inline int64_t ow_itemsize(ow_dtype dtype) {
  static const int8_t bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  return bytes[dtype];
}

/* Some elements of a tensor. The offset and the strides count elements, and are not negative. */
typedef struct {
  const ow_tensor *tensor;
  int64_t offset;
  const int64_t *strides;
} ow_view;

typedef enum { OW_SUM, OW_MEAN, OW_PROD, OW_MAX, OW_MIN } ow_reduction;

typedef struct ow_frame ow_frame;
typedef struct ow_stage ow_stage;             /* in ow_stage.h */
typedef struct ow_contraction ow_contraction; /* in ow_contract.h */
typedef void (*ow_range)(const ow_frame *frame, void *shared, int64_t begin, int64_t end);

/* What the runtime lends to a `c` body. */
typedef struct {
  /* Covers [0, count) with calls to `range`, on the pool if count * cost is worth it. The cost
   * of an item is about the number of elements that it touches. */
  void (*parallel)(const ow_frame *frame, ow_range range, void *shared, int64_t count,
                   int64_t cost);
  /* Uninitialised memory, freed when the body returns. NULL when there is none left. */
  void *(*scratch)(ow_frame *frame, int64_t bytes);
  /* Gives storage to an output whose size depends on the data. Nonzero when there is none. */
  int (*allocate)(ow_frame *frame, ow_tensor *output, int64_t rank, const int64_t *shape);
  /* Reduces axis i of `input` if `axes` has bit i. Returns OW_BODY_*. */
  int (*reduce)(ow_frame *frame, ow_reduction reduction, const ow_tensor *input, uint64_t axes,
                const ow_tensor *output);
  /* Copies between views of one shape and dtype that do not overlap. Returns OW_BODY_*. */
  int (*copy)(ow_frame *frame, int64_t rank, const int64_t *shape, ow_view to, ow_view from);
  /* Runs a stage of a loop nest on each of its tiles. Returns OW_BODY_*. */
  int (*tiles)(const ow_frame *frame, const ow_stage *stage);
  /* On the calling thread, which may be in a tile. */
  void (*contract)(const ow_frame *frame, const ow_contraction *contraction);
} ow_services;

/* One call as a `c` body or a `requires` check sees it. Argument a (inputs, then outputs) is
 * tensors[starts[a]] up to tensors[starts[a + 1]]: one tensor, unless it is a list. */
struct ow_frame {
  const ow_value *scalars;
  ow_tensor *tensors;
  const int64_t *starts;
  const ow_services *services;
  int64_t position;               /* set by a check: the flat index of the element at fault */
  char message[OW_MESSAGE_BYTES]; /* set by FAIL */
};

enum { OW_BODY_OK, OW_BODY_FAILED, OW_BODY_NO_MEMORY };

/* One instance of a kernel, a body or a check. The members that it lacks are NULL. */
typedef struct {
  const char *name; /* the symbol, then "/dtype" for each type attribute */
  /* Kernels. The prologue computes, once per call, all that depends on scalars alone. */
  void (*prologue)(const ow_value *scalars, void *params);
  /* Writes nothing, and covers every block before `loop` sees any. Bit i of the result says
   * that RowKernel.faults[i] would happen. */
  int (*precheck)(const ow_block *block);
  void (*loop)(const ow_block *block);
  /* A `c` body returns OW_BODY_*. A check returns 0, or 1 + the condition that is false. */
  int (*body)(ow_frame *frame);
} ow_entry;

/* Exported as ow_table_<isa>. `units` ends with NULL, and each unit with a nameless entry. */
typedef struct {
  int64_t abi_version;
  const ow_entry *const *units;
} ow_table;

#endif
