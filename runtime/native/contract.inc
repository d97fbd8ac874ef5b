/* Runs a planned contraction in one float type.
 *
 * A term that a mask leaves out is a product with -0, which changes no sum unless the other factor
 * is not finite. So a sum is first made without looking at masks. Only if that gives NaN is it
 * made again, in the same order, by the `careful` form of the same code. */
#include "contract_vector.h"

#define TILE_ROWS 8                   /* more would not leave a register for each one's address */
#define TILE_VECTORS 4
#define PANEL (TILE_SUMS / 6 * LANES) /* the most columns that are packed */
#define SPILLED_CHUNKS 16             /* are added up in the result, and such sums in double */
#define SPILLED_ROWS 48               /* in a block whose sums are that long */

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
  vector sums[4] = {{0}};
  int64_t k = 0;
  if (!is_contiguous) {
#define TERM(i) \
  sums[i] = add_product(p, sums[i], repeated(a[k * run.a]), repeated(b[k * run.b]), careful)
    while (k + 4 <= run.size) UNROLLED for (int i = 0; i < 4; i++, k++) TERM(i);
    for (; k < run.size; k++) TERM(0);
    return (sums[0][0] + sums[1][0]) + (sums[2][0] + sums[3][0]);
  }
  while (k + 4 * LANES <= run.size)
    UNROLLED for (int i = 0; i < 4; i++, k += LANES)
      sums[i] = add_product(p, sums[i], load(a + k), load(b + k), careful);
  for (; k + LANES <= run.size; k += LANES)
    sums[0] = add_product(p, sums[0], load(a + k), load(b + k), careful);
  const int left = (int)(run.size - k);
  if (left)
    sums[1] = add_product(p, sums[1], load_first(a + k, left), load_first(b + k, left), careful);
  return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

OW_INLINE double dot_along(const plan *p, const real *a, const real *b, axis whole) {
  const bool is_contiguous = whole.a == 1 && whole.b == 1;
  const int64_t most = CHUNK_TERMS * (is_contiguous ? LANES : 4);
  double total = 0;
  for (int64_t k = 0; k < whole.size; k += most) {
    const axis run = {ow_min_i64(whole.size - k, most), whole.a, whole.b, 0};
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

#define MOST_OFFSETS (CHUNK_TERMS > BLOCK_ROWS ? CHUNK_TERMS : BLOCK_ROWS)

/* Where a range of rows, or of terms, lies: in `a`, and in the result or in `b`. */
typedef struct {
  int64_t first, count;
  int64_t a[MOST_OFFSETS], other[MOST_OFFSETS];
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

/* Some columns, at a block of rows and a chunk of terms. Their last vector may overlap the one before
 * it, so that it ends with the last column. */
typedef struct {
  const plan *plan;
  offsets rows, terms;
  const real *a, *b;
  real *result;
  int64_t b_step, b_last; /* in `b`: between terms, and to the last vector of one */
  int width, vectors;
  bool accumulates;
} panel;

OW_INLINE int start_of(int v, int vectors, int last) {
  return v > 0 && v == vectors - 1 ? last : v * LANES;
}

/* Packs one vector of columns that are not neighbours. Spare lanes repeat the last column. */
static void pack_strided(const panel *in, const real *b, int count, real *packed) {
  const axis inner = in->plan->terms.axes[0];
  const int64_t *const at = in->terms.other, terms = in->terms.count, step = in->b_step;
  int64_t columns[LANES];
  for (int lane = 0; lane < LANES; lane++)
    columns[lane] = ow_min_i32(lane, count - 1) * in->plan->columns.b;
  int64_t run = inner.size - (in->terms.first ? in->terms.first % inner.size : 0);
  for (int64_t k = 0; k < terms; run = inner.size) {
    const int64_t end = ow_min_i64(terms, k + run);
    if (inner.b != 1 || end - k < SQUARE)
      for (; k < end; k++) store(packed + k * step, gather(b + at[k], columns));
    for (; k < end; k += SQUARE) {
      vector gathered[SQUARE];
      k = ow_min_i64(k, end - SQUARE);
      gather_neighbours(b + at[k], columns, gathered);
      UNROLLED for (int i = 0; i < SQUARE; i++) store(packed + (k + i) * step, gathered[i]);
    }
  }
}

static void pack(const panel *in, const real *b, real *packed) {
  const int64_t *const at = in->terms.other, terms = in->terms.count, stride = in->plan->columns.b;
  const int width = in->width, vectors = in->vectors, last = width - LANES;
  if (stride != 1)
    for (int v = 0; v < vectors; v++)
      pack_strided(in, b + start_of(v, vectors, last) * stride, width, packed + v * LANES);
  else if (vectors == 1)
    for (int64_t k = 0; k < terms; k++) store(packed + k * LANES, load_first(b + at[k], width));
  else
    for (int64_t k = 0; k < terms; k++, packed += vectors * LANES) {
      const real *const from = b + at[k];
      UNROLLED for (int v = 0; v < PANEL / LANES - 1; v++)
        if (v < vectors - 1) store(packed + v * LANES, load(from + v * LANES));
      store(packed + (vectors - 1) * LANES, load(from + last));
    }
}

/* Where a tile's sums go: to each row's offset from `first`. */
typedef struct {
  real *first;
  const int64_t *rows;
  bool accumulates;
} target;

/* Keeps `rows` by `vectors` sums in registers, for `count` rows: as many, or one fewer. Returns false,
 * and writes nothing, if the masks must be looked at. */
OW_INLINE bool tile(const panel *in, const int64_t *at, int count, const target *to, int rows,
                    int vectors, bool careful) {
  const plan *const p = in->plan;
  const real *a[TILE_ROWS], *b = in->b;
  vector sums[TILE_ROWS][TILE_VECTORS];
#define EACH_ROW UNROLLED for (int i = 0; i < rows; i++)
#define EACH_VECTOR UNROLLED for (int v = 0; v < vectors; v++)
  EACH_ROW {
    a[i] = in->a + at[i == rows - 1 ? count - 1 : i];
    EACH_VECTOR sums[i][v] = (vector){0};
  }
  const int64_t *term = in->terms.a, *const end = term + in->terms.count;
  do {
    EACH_ROW {
      const vector factor = repeated(a[i][*term]);
      EACH_VECTOR sums[i][v] =
          add_product(p, sums[i][v], factor, load(b + start_of(v, vectors, in->b_last)), careful);
    }
    b += in->b_step;
  } while (++term < end);
  if (!careful && has_masks(p)) {
    vector all[TILE_VECTORS];
    EACH_ROW EACH_VECTOR all[v] = i ? all[v] + sums[i][v] : sums[i][v];
    EACH_VECTOR if (v > 0) all[0] += all[v];
    if (isnan(sum_of_lanes(all[0]))) return false;
  }
  const target place = *to;
  const int width = in->width;
  EACH_ROW {
    if (i == rows - 1 && count < rows) break;
    real *const row = place.first + place.rows[i];
    if (vectors == 1) {
      if (place.accumulates) sums[i][0] += load_first(row, width);
      store_first(row, sums[i][0], width);
      continue;
    }
    if (place.accumulates) EACH_VECTOR sums[i][v] += load(row + start_of(v, vectors, width - LANES));
    EACH_VECTOR store(row + start_of(v, vectors, width - LANES), sums[i][v]);
  }
  return true;
}

typedef bool tile_function(const panel *in, const int64_t *at, int count, const target *to);

#define FITS(R, V) (R * V <= TILE_SUMS)
#define DEFINE_TILE(name, R, V, careful)                                      \
  static bool name##_##R##_##V(const panel *in, const int64_t *at, int count, \
                               const target *to) {                            \
    return FITS(R, V) && tile(in, at, count, to, R, V, careful);              \
  }
#define DEFINE_TILES(V)                                         \
  DEFINE_TILE(careful, 1, V, true)                              \
  DEFINE_TILE(tile, 1, V, false) DEFINE_TILE(tile, 2, V, false) \
  DEFINE_TILE(tile, 4, V, false) DEFINE_TILE(tile, 6, V, false) DEFINE_TILE(tile, 8, V, false)
DEFINE_TILES(1) DEFINE_TILES(2) DEFINE_TILES(3) DEFINE_TILES(4)

#define TILES(V)                                                     \
  {FITS(TILE_ROWS, V) ? TILE_ROWS : TILE_SUMS / V / 2 * 2, careful_1_##V, \
   {tile_1_##V, tile_2_##V, tile_4_##V, tile_6_##V, tile_8_##V}}
static const struct tile_set {
  int most_rows;
  tile_function *careful, *by_pairs_of_rows[TILE_ROWS / 2 + 1];
} tile_sets[TILE_VECTORS] = {TILES(1), TILES(2), TILES(3), TILES(4)};

static void scatter(const panel *in, int64_t first, int rows, const real *sums) {
  const int64_t stride = in->plan->columns.result;
  for (int i = 0; i < rows; i++, sums += TILE_VECTORS * LANES) {
    real *const row = in->result + in->rows.other[first + i];
    for (int64_t j = 0; j < in->width; j++)
      row[j * stride] = in->accumulates ? row[j * stride] + sums[j] : sums[j];
  }
}

static void tiles(const panel *in) {
  enum { ROW = TILE_VECTORS * LANES };
  static const int64_t staged_rows[TILE_ROWS] = {0,       ROW,     2 * ROW, 3 * ROW,
                                                 4 * ROW, 5 * ROW, 6 * ROW, 7 * ROW};
  _Alignas(VECTOR_BYTES) real staged[TILE_ROWS * ROW];
  const struct tile_set *const set = &tile_sets[in->vectors - 1];
  const bool is_staged = in->plan->columns.result != 1;
  for (int first = 0, rows; first < in->rows.count; first += rows) {
    const int left = (int)in->rows.count - first, most = set->most_rows;
    /* The last two are even: few rows would leave the processor waiting for its sums. */
    rows = left <= most ? left : left < 2 * most ? (left + 3) / 4 * 2 : most;
    const int64_t *const at = in->rows.a + first;
    target to = is_staged ? (target){staged, staged_rows, false}
                          : (target){in->result, in->rows.other + first, in->accumulates};
    if (!set->by_pairs_of_rows[rows == 1 ? 0 : (rows + 1) / 2](in, at, rows, &to))
      for (int i = 0; i < rows; i++, to.rows++) set->careful(in, at + i, 1, &to);
    if (is_staged) scatter(in, first, rows, staged);
  }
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
  _Alignas(64) real packed[CHUNK_TERMS * PANEL];
  double totals[SPILLED_ROWS * PANEL];
  const int64_t terms = p->terms.size;
  in->b_step = packs ? in->vectors * LANES : p->terms.axes[0].b;
  in->b_last = (packs ? in->b_step : in->width) - LANES;
  for (int64_t first = 0, chunk = 1; first < terms; first += in->terms.count, chunk++) {
    locate(&p->terms, first, next_piece(terms - first, CHUNK_TERMS), &in->terms);
    if (packs) pack(in, b, packed);
    in->b = packs ? packed : b + in->terms.other[0];
    in->accumulates = p->accumulates || first > 0;
    tiles(in);
    const bool is_last = first + in->terms.count == terms;
    if (is_last ? chunk > SPILLED_CHUNKS : chunk % SPILLED_CHUNKS == 0)
      spill(in, totals, chunk == SPILLED_CHUNKS, is_last);
  }
}

/* A copy of neighbouring columns repays only many rows, and only if it is better for the cache. */
static bool needs_packing(const plan *p, const real *b) {
  if (p->columns.b != 1 || p->columns.size < LANES) return true;
  for (const axis *each = p->terms.axes + 1; each < p->terms.axes + p->terms.rank; each++)
    if (each->b != each[-1].b * each[-1].size) return true;
  const int64_t step = p->terms.axes[0].b;
  const bool is_as_packed = step <= PANEL && step % LANES == 0 && (uintptr_t)b % VECTOR_BYTES == 0;
  return p->rows.size > 2 * TILE_ROWS && p->terms.size > 32 && !is_as_packed;
}

static void multiply(panel *in, const real *a, const real *b, real *result) {
  const plan *const p = in->plan;
  const axis columns = p->columns;
  const int64_t rows = p->rows.size;
  const bool packs = needs_packing(p, b);
  const int widest =
      packs || rows > 4 ? PANEL : ow_min_i32(TILE_VECTORS, TILE_SUMS / (rows > 2 ? 4 : 2)) * LANES;
  const int block = p->terms.size > SPILLED_CHUNKS * CHUNK_TERMS ? SPILLED_ROWS : BLOCK_ROWS;
  in->a = a;
  for (int64_t first = 0; first < rows; first += in->rows.count) {
    locate(&p->rows, first, next_piece(rows - first, block), &in->rows);
    for (int64_t column = 0; column < columns.size; column += in->width) {
      /* What is left after a panel must fill a vector, or be nothing. */
      const int64_t left = columns.size - column;
      in->width = (int)(left <= widest ? left : ow_min_i64(widest, left - LANES));
      in->vectors = (in->width + LANES - 1) / LANES;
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
