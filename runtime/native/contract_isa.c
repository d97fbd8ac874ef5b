/* Plans a contraction: which axes are rows, columns and terms, from their sizes and strides. */
#include "contract.h"

typedef ow_contracted_axis axis;

static const axis SINGLE = {.size = 1};

static void clear(ow_axis_group *group) {
  group->rank = 0, group->size = 1, group->axes[0] = SINGLE;
}

/* Merges an axis that continues an earlier one. To keep the order, that must be the last. */
static void add(ow_axis_group *group, axis next, bool keeps_order) {
  group->size *= next.size;
  axis *const end = group->axes + group->rank;
  for (axis *each = keeps_order && group->rank ? end - 1 : group->axes; each < end; each++)
    if (next.a == each->a * each->size && next.b == each->b * each->size &&
        next.result == each->result * each->size) {
      each->size *= next.size;
      return;
    }
  group->axes[group->rank++] = next;
}

static axis swapped(axis each) { return (axis){each.size, each.b, each.a, each.result}; }

/* Parts the axes that have several positions, or none, into the kept and the summed. The
 * closest-packed come first, unless the order is to be kept. */
static void classify(const ow_contraction *job, ow_axis_group *kept, ow_axis_group *terms) {
  axis sorted[OW_MAX_CONTRACTED];
  int rank = 0;
  clear(kept), clear(terms);
  for (int i = job->rank - 1; i >= 0; i--) {
    axis next = job->axes[i];
    next.size = ow_max_i64(next.size, 0);
    if (next.size == 1) continue;
    if (job->is_repeated && !next.result) {
      add(terms, next, true);
      continue;
    }
    int place = rank++;
    for (; place > 0 && sorted[place - 1].a + sorted[place - 1].b > next.a + next.b; place--)
      sorted[place] = sorted[place - 1];
    sorted[place] = next;
  }
  for (int i = 0; i < rank; i++) add(sorted[i].result ? kept : terms, sorted[i], false);
}

/* These two guess the cycles for one element of the result. */
static float dot_cost(const ow_axis_group *terms, int lanes) {
  const axis run = terms->axes[0];
  const int64_t steps = run.a == 1 && run.b == 1 ? (run.size + lanes - 1) / lanes : run.size;
  return (16.0f + (float)steps) * terms->size / run.size;
}

static float tile_cost(float rows, axis columns, float terms, int64_t b_stride, int lanes) {
  const bool is_wide = columns.size >= lanes;
  const float vectors = (float)((uint64_t)(columns.size + lanes - 1) / (unsigned)lanes);
  const float packing = columns.b == 1 ? 1 : b_stride == 1 ? 3 : lanes;
  const float multiplying = ow_max_f32(rows / 2, is_wide ? 2 : 4);
  const float storing = columns.result == 1 ? 2 : 2 + 1.5f * ow_min_f32(columns.size, lanes);
  const float each_term = packing * (1 + rows / BLOCK_ROWS) + multiplying;
  const float each_vector = 40 + terms * each_term + rows * storing * (1 + terms / CHUNK_TERMS);
  return vectors * each_vector / (rows * columns.size);
}

/* The kept axis that vectors should run along, or NULL if dot products are cheaper. Only tiles
 * add their terms one after another, whatever the strides are. */
static const axis *best_columns(const ow_contraction *job, const ow_axis_group *kept,
                                const ow_axis_group *terms) {
  const int lanes = VECTOR_BYTES / (job->dtype == OW_FLOAT32 ? sizeof(float) : sizeof(double));
  const axis *const end = kept->axes + kept->rank, *best = job->is_repeated ? &SINGLE : NULL;
  float least = job->is_repeated ? INFINITY : dot_cost(terms, lanes);
  for (const axis *columns = kept->axes; columns < end; columns++) {
    if (columns->a && columns->b) continue;
    const bool swaps = columns->a;
    float rows = 1;
    for (const axis *other = kept->axes; other < end; other++)
      if (other != columns && !(swaps ? other->a : other->b)) rows *= other->size;
    const float cost = tile_cost(rows, swaps ? swapped(*columns) : *columns, terms->size,
                                 swaps ? terms->axes[0].a : terms->axes[0].b, lanes);
    if (cost < least) best = columns, least = cost;
  }
  return best;
}

void OW_PER_ISA(ow_contract)(const ow_contraction *job) {
  ow_contraction_plan plan;
  ow_axis_group kept;
  classify(job, &kept, &plan.terms);
  if (kept.size == 0 || (plan.terms.size == 0 && job->accumulates)) return;

  const axis *const columns = plan.terms.size ? best_columns(job, &kept, &plan.terms) : NULL;
  const bool swaps = columns && columns->a;
  plan.is_tiled = columns, plan.accumulates = job->accumulates, plan.result = job->result;
  plan.a = swaps ? job->b : job->a, plan.is_a_masked = swaps ? job->is_b_masked : job->is_a_masked;
  plan.b = swaps ? job->a : job->b, plan.is_b_masked = swaps ? job->is_a_masked : job->is_b_masked;
  for (int i = 0; swaps && i < plan.terms.rank; i++)
    plan.terms.axes[i] = swapped(plan.terms.axes[i]);
  clear(&plan.batch), clear(&plan.rows), plan.columns = SINGLE;
  for (const axis *each = kept.axes; each < kept.axes + kept.rank; each++) {
    const axis next = swaps ? swapped(*each) : *each;
    if (each == columns) plan.columns = next;
    else add(columns && !next.b ? &plan.rows : &plan.batch, next, false);
  }
  (job->dtype == OW_FLOAT32 ? OW_PER_ISA(ow_contract_f32) : OW_PER_ISA(ow_contract_f64))(&plan);
}
