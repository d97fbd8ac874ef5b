/* Runs a planned contraction in one float type.
 *
 * A term that a mask leaves out is a product with -0, which changes no sum unless the other factor
 * is not finite. So a sum is first made without looking at masks. Only if that gives NaN is it
 * made again, in the same order, by the `careful` form of the same code. */
#include "contract_vector.h"

#define TILE_VECTORS 4    /* in a tile of at most half the rows; other tiles have up to two */
#define PITCH (2 * LANES) /* between the terms of a packed panel */
#define SPILLED_CHUNKS 16 /* are added up in the result, and such sums in double */

typedef ow_contraction_plan plan;
typedef ow_contracted_axis axis;

OW_INLINE bool has_masks(const plan *p) { return p->is_a_masked || p->is_b_masked; }

OW_INLINE vector add_product(const plan *p, vector sum, vector a, vector b, bool careful) {
  if (careful) {
    const vector_bits mark = (vector_bits)repeated((real)-0.0), none = {0};
    const vector_bits left_out = (p->is_a_masked ? (vector_bits)a == mark : none) |
                                 (p->is_b_masked ? (vector_bits)b == mark : none);
    a = (vector)((vector_bits)a & ~left_out), b = (vector)((vector_bits)b & ~left_out);
  }
  return MULTIPLY_ADD(a, b, sum);
}

/* Dot products. */

OW_INLINE real dot_run(const plan *p, const real *a, const real *b, axis run, bool is_contiguous,
                       bool careful) {
  vector sums[4] = {{0}}, rest = {0};
  int64_t k = 0;
#define FACTOR(x) (is_contiguous ? load(x + k) : gather(x + k * run.x, run.x))
  while (is_contiguous && k + 4 * LANES <= run.size)
    UNROLLED for (int i = 0; i < 4; i++, k += LANES)
      sums[i] = add_product(p, sums[i], FACTOR(a), FACTOR(b), careful);
  for (; k + LANES <= run.size; k += LANES)
    sums[0] = add_product(p, sums[0], FACTOR(a), FACTOR(b), careful);
  for (; k < run.size; k++)
    rest = add_product(p, rest, repeated(a[k * run.a]), repeated(b[k * run.b]), careful);
  return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest[0];
}

OW_INLINE double dot_along(const plan *p, const real *a, const real *b, axis whole) {
  const bool is_contiguous = whole.a == 1 && whole.b == 1;
  double total = 0;
  for (int64_t k = 0; k < whole.size; k += CHUNK_TERMS * LANES) {
    const axis run = {ow_min_i64(whole.size - k, CHUNK_TERMS * LANES), whole.a, whole.b, 0};
    const real *const from_a = a + k * run.a, *const from_b = b + k * run.b;
    const real sum = is_contiguous ? dot_run(p, from_a, from_b, run, true, false)
                                   : dot_run(p, from_a, from_b, run, false, false);
    const bool needs_care = isnan(sum) && has_masks(p);
    total += needs_care ? dot_run(p, from_a, from_b, run, is_contiguous, true) : sum;
  }
  return total;
}

static double dot(const plan *p, const real *a, const real *b, const axis *outer) {
  if (outer == p->terms.axes) return dot_along(p, a, b, *outer);
  double total = 0;
  for (int64_t k = 0; k < outer->size; k++)
    total += dot(p, a + k * outer->a, b + k * outer->b, outer - 1);
  return total;
}

/* Products of matrices. */

/* Where a range of rows, or of terms, lies: in `a`, and in the result or in `b`. */
typedef struct {
  int64_t first, count;
  int64_t a[CHUNK_TERMS], other[CHUNK_TERMS];
} offsets;

static void locate(const ow_axis_group *group, int64_t first, int64_t count, offsets *found) {
  if (found->first == first && found->count == count) return;
  found->first = first, found->count = count;
  const axis inner = group->axes[0];
  for (int64_t i = 0; i < count;) {
    int64_t position = first + i, a = 0, other = 0, end = count;
    for (const axis *each = group->axes; each < group->axes + group->rank; each++) {
      const int64_t rest = position < each->size ? 0 : position / each->size;
      const int64_t here = position - rest * each->size;
      if (each == group->axes) end = ow_min_i64(count, i + each->size - here);
      a += here * each->a, other += here * (each->b + each->result), position = rest;
    }
    for (; i < end; i++, a += inner.a, other += inner.b + inner.result)
      found->a[i] = a, found->other[i] = other;
  }
}

/* Some columns, at a block of rows and a chunk of terms. */
typedef struct {
  const plan *plan;
  offsets rows, terms;
  const real *a, *b; /* in `b`, the columns are contiguous and the terms `b_step` apart */
  real *result;
  int64_t b_step, width;
  bool accumulates;
} panel;

/* The last vector may overlap the one before it, so that it ends with the last column. */
OW_INLINE int64_t start_of(int v, int vectors, int64_t width) {
  return v > 0 && v == vectors - 1 ? width - LANES : v * LANES;
}

static void pack(const real *b, int64_t stride, int64_t width, const offsets *terms, real *packed) {
  const int64_t *const at = terms->other, count = terms->count;
  if (width < LANES) {
    for (int64_t k = 0; k < count; k++) store(packed + k * PITCH, (vector){0});
    for (int64_t j = 0; j < width; j++)
      for (int64_t k = 0; k < count; k++) packed[k * PITCH + j] = b[j * stride + at[k]];
    return;
  }
  const int64_t last = width - LANES;
  if (stride == 1) {
    for (int64_t k = 0; k < count; k++) {
      store(packed + k * PITCH, load(b + at[k]));
      store(packed + k * PITCH + last, load(b + at[k] + last));
    }
    return;
  }
  for (int64_t start = 0; start <= last; start += last ? last : 1) {
    const real *const from = b + start * stride;
    for (int64_t k = 0; k < count;) {
      int adjacent = 1;
      while (adjacent < SQUARE && k + adjacent < count && at[k + adjacent] == at[k] + adjacent)
        adjacent++;
      if (adjacent == SQUARE) {
        vector gathered[SQUARE];
        gather_neighbours(from + at[k], stride, gathered);
        UNROLLED for (int i = 0; i < SQUARE; i++) store(packed + k++ * PITCH + start, gathered[i]);
      } else {
        store(packed + k * PITCH + start, gather(from + at[k], stride)), k++;
      }
    }
  }
}

static __attribute__((noinline)) void scatter(const panel *in, int64_t first, int rows,
                                              real sums[][TILE_VECTORS * LANES]) {
  const int64_t stride = in->plan->columns.result;
  for (int i = 0; i < rows; i++) {
    real *const row = in->result + in->rows.other[first + i];
    for (int64_t j = 0; j < in->width; j++)
      row[j * stride] = in->accumulates ? row[j * stride] + sums[i][j] : sums[i][j];
  }
}

/* Keeps `rows` by `vectors` sums in registers. Returns false, and writes nothing, if the masks
 * must be looked at. */
OW_INLINE bool tile(const panel *in, int64_t first, int rows, int vectors, bool careful) {
  const plan *const p = in->plan;
  const int64_t width = in->width, stride = p->columns.result;
  const real *a[TILE_ROWS], *b = in->b;
  vector sums[TILE_ROWS][TILE_VECTORS];
#define EACH_ROW UNROLLED for (int i = 0; i < rows; i++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)
  EACH_ROW {
    a[i] = in->a + in->rows.a[first + i];
    EACH_VECTOR sums[i][v] = (vector){0};
  }
  for (int64_t k = 0; k < in->terms.count; k++, b += in->b_step) EACH_ROW {
    const vector factor = repeated(a[i][in->terms.a[k]]);
    EACH_VECTOR sums[i][v] =
        add_product(p, sums[i][v], factor, load(b + start_of(v, vectors, width)), careful);
  }
  if (!careful && has_masks(p)) {
    vector all[TILE_ROWS];
    EACH_ROW {
      all[i] = sums[i][0];
      EACH_VECTOR if (v > 0) all[i] += sums[i][v];
      if (i > 0) all[0] += all[i];
    }
    if (isnan(sum_of_lanes(all[0]))) return false;
  }
  const bool accumulates = in->accumulates;
  if (stride == 1 && width >= LANES) {
    EACH_ROW {
      real *const row = in->result + in->rows.other[first + i];
      if (accumulates) EACH_VECTOR sums[i][v] += load(row + start_of(v, vectors, width));
      EACH_VECTOR store(row + start_of(v, vectors, width), sums[i][v]);
    }
    return true;
  }
  real staged[TILE_ROWS][TILE_VECTORS * LANES];
  EACH_ROW EACH_VECTOR store(staged[i] + start_of(v, vectors, width), sums[i][v]);
  scatter(in, first, rows, staged);
  return true;
}

OW_INLINE void tiles_of(const panel *in, int vectors) {
  for (int64_t first = 0, rows; first < in->rows.count; first += rows) {
    const int64_t left = in->rows.count - first;
    /* Fewer than four rows would leave the processor waiting for its sums. */
    rows = left <= TILE_ROWS ? left : left < TILE_ROWS + 4 ? 4 : TILE_ROWS;
    bool is_done = false;
#define CASE(R) \
  if (rows == R && R * vectors <= 2 * TILE_ROWS) is_done = tile(in, first, R, vectors, false)
    CASE(6);
    else CASE(5);
    else CASE(4);
    else CASE(3);
    else CASE(2);
    else CASE(1);
    for (int64_t i = 0; !is_done && i < rows; i++) tile(in, first + i, 1, vectors, true);
  }
}

static void tiles(const panel *in) {
  if (in->width <= LANES) tiles_of(in, 1);
  else if (in->width <= 2 * LANES) tiles_of(in, 2);
  else tiles_of(in, TILE_VECTORS);
}

/* Moves the sums so far out of the result into `totals`, or at the end moves all of them back. */
static void spill(const panel *in, double *totals, bool is_first, bool is_last) {
  for (int64_t i = 0; i < in->rows.count; i++)
    for (int64_t j = 0; j < in->width; j++, totals++) {
      real *const sum = in->result + in->rows.other[i] + j * in->plan->columns.result;
      *totals = is_first ? *sum : *totals + *sum;
      *sum = is_last ? (real)*totals : 0;
    }
}

/* The last two pieces are even, so that neither is too short to repay its set-up. */
OW_INLINE int64_t next_piece(int64_t left, int64_t most) {
  return left <= most ? left : left < 2 * most ? (left / 2 + 3) / 4 * 4 : most;
}

static void add_terms(panel *in, const real *b, bool packs) {
  const plan *const p = in->plan;
  _Alignas(64) real packed[CHUNK_TERMS * PITCH];
  double totals[BLOCK_ROWS * PITCH];
  const int64_t terms = p->terms.size;
  for (int64_t first = 0, chunk = 1; first < terms; first += in->terms.count, chunk++) {
    locate(&p->terms, first, next_piece(terms - first, CHUNK_TERMS), &in->terms);
    if (packs) pack(b, p->columns.b, in->width, &in->terms, packed);
    in->b = packs ? packed : b + in->terms.other[0];
    in->b_step = packs ? PITCH : p->terms.axes[0].b;
    in->accumulates = p->accumulates || first > 0;
    tiles(in);
    const bool is_last = first + in->terms.count == terms;
    if (is_last ? chunk > SPILLED_CHUNKS : chunk % SPILLED_CHUNKS == 0)
      spill(in, totals, chunk == SPILLED_CHUNKS, is_last);
  }
}

static void multiply(panel *in, const real *a, const real *b, real *result) {
  const plan *const p = in->plan;
  const axis columns = p->columns;
  const int64_t rows = p->rows.size;
  /* A few short rows do not repay a copy of what is contiguous already. */
  const bool packs = columns.b != 1 || columns.size < LANES || p->terms.rank > 1 ||
                     (rows > 2 * TILE_ROWS && p->terms.size > 32);
  const int64_t widest = !packs && rows <= TILE_ROWS / 2 ? TILE_VECTORS * LANES : PITCH;
  in->a = a;
  for (int64_t first = 0; first < rows; first += in->rows.count) {
    locate(&p->rows, first, next_piece(rows - first, BLOCK_ROWS), &in->rows);
    for (int64_t column = 0; column < columns.size; column += in->width) {
      /* What is left after a panel must fill a vector, or be nothing. */
      const int64_t left = columns.size - column;
      in->width = left == widest || left >= widest + LANES ? widest
                  : left <= PITCH                          ? left
                                                           : ow_min_i64(PITCH, left - LANES);
      in->result = result + column * columns.result;
      add_terms(in, b + column * columns.b, packs);
    }
  }
}

static void each_of_batch(panel *in, const real *a, const real *b, real *result,
                          const axis *outer) {
  const plan *const p = in->plan;
  const axis *const terms = p->terms.axes + ow_max_i64(p->terms.rank - 1, 0);
  for (int64_t i = 0; i < outer->size; i++) {
    const real *const from_a = a + i * outer->a, *const from_b = b + i * outer->b;
    real *const to = result + i * outer->result;
    if (outer > p->batch.axes) each_of_batch(in, from_a, from_b, to, outer - 1);
    else if (p->is_tiled) multiply(in, from_a, from_b, to);
    else *to = (real)(dot(p, from_a, from_b, terms) + (p->accumulates ? *to : 0));
  }
}

void OW_PER_ISA(OW_JOIN(ow_contract, BY_WIDTH(f32, f64)))(const plan *p) {
  panel in;
  in.plan = p, in.rows.first = in.terms.first = -1;
  each_of_batch(&in, p->a, p->b, p->result, p->batch.axes + ow_max_i64(p->batch.rank - 1, 0));
}
