// out[r] = softmax(scale * query[r] . keys) . values, over the positions [lo[r], hi[r]).
//
// Order: positions are cut into chunks at multiples of 256. Each chunk gets its own maximum m, sum
// of weights l and weighted sum of values o, by rising position; chunks then merge from left to
// right. What a row cannot see is skipped, so its bits do not depend on the rows beside it.
#include <math.h>

#include "library.h"
#include "vector_math.h"

enum { CHUNK = 256 };

// Per row: the chunk's scores and o, and the o of all chunks so far.
_Static_assert(sizeof(float) * ATTEND_ROWS * (CHUNK + 2 * TRD_MAX_HEAD_WIDTH) <=
                   KERNEL_SCRATCH_BYTES,
               "attention fits its scratch");

typedef struct {
  int lo;
  int hi;
} interval;

typedef struct {
  const trd_attention *a;
  // The head's width, padded to whole panels.
  size_t width;
  int start;
  // The first position of this chunk that any row sees, and the end of what any sees at all.
  int first;
  int end;
  // Relative to `start`, like every position below.
  interval visible[ATTEND_ROWS];
  const float *weights[ATTEND_ROWS];
  float *scores;
  float *values;
} chunk;

static const uint8_t *keys_of(const chunk *c, int position) {
  return c->a->pages[(c->start + position) / TRD_PAGE_TOKENS] +
         kv_head_offset(c->a->layer, c->a->head);
}

// Pages lie apart, so the CPU cannot guess what is read next: a chunk's keys page by page, then its
// values, then the next chunk's keys. Each plane is fetched while the one before it is multiplied.
static uintptr_t to_next_plane(const chunk *c, int position, bool from_values) {
  const uintptr_t plane = kv_plane_bytes(c->a->layer);
  const uintptr_t own = (uintptr_t)keys_of(c, position);
  const int next = round_up(position + 1, TRD_PAGE_TOKENS);
  if (next < min_int(CHUNK, c->end)) return (uintptr_t)keys_of(c, next) - own;
  if (!from_values) return (uintptr_t)keys_of(c, c->first) + plane - own;
  return next < c->end ? (uintptr_t)keys_of(c, next) - plane - own : 0;
}

static int page_end(int position, int limit) {
  return min_int(round_up(position + 1, TRD_PAGE_TOKENS), limit);
}

// Fills the scores of every panel of keys that `any` touches, visible or not.
static void score_keys(const chunk *c, interval any) {
  const trd_kv_layer *layer = c->a->layer;
  const size_t k_bytes = column_bytes(layer->format, TRD_PANEL_COLUMNS);
  const int lo = any.lo - any.lo % TRD_PANEL_COLUMNS;
  const int hi = round_up(any.hi, TRD_PANEL_COLUMNS);
  for (size_t r = 0; r < (size_t)c->a->rows; r++) {
    memset(c->scores + r * CHUNK + lo, 0, sizeof(float) * (hi - lo));
  }
  for (int at = lo; at < hi; at = page_end(at, hi)) {
    trd_float_panels keys = {keys_of(c, at),
                             k_bytes,
                             k_bytes * c->width,
                             layer->format,
                             (page_end(at, hi) - at) / TRD_PANEL_COLUMNS,
                             to_next_plane(c, at, false)};
    keys.bytes += at % TRD_PAGE_TOKENS / TRD_PANEL_COLUMNS * keys.panel_bytes;
    trd_float_product(&keys, c->a->queries, c->a->rows, 0, layer->head_width, c->scores + at,
                      CHUNK);
  }
}

static void add_values(const chunk *c, int first_row, int rows, int lo, int hi) {
  const trd_kv_layer *layer = c->a->layer;
  const size_t k_bytes = column_bytes(layer->format, (int)c->width);
  for (int at = lo; at < hi; at = page_end(at, hi)) {
    const trd_float_panels values = {keys_of(c, at) + kv_plane_bytes(layer) +
                                         at % TRD_PAGE_TOKENS * k_bytes,
                                     k_bytes,
                                     column_bytes(layer->format, TRD_PANEL_COLUMNS),
                                     layer->format,
                                     (int)c->width / TRD_PANEL_COLUMNS,
                                     to_next_plane(c, at, true)};
    trd_float_product(&values, c->weights + first_row, rows, at, page_end(at, hi) - at,
                      c->values + first_row * c->width, c->width);
  }
}

// Rows share the pass over the positions that all of them see, and take the rest one by one.
static void weigh_values(const chunk *c, interval all) {
  const int rows = c->a->rows;
  memset(c->values, 0, sizeof(float) * rows * c->width);
  if (all.lo >= all.hi) all = (interval){CHUNK, CHUNK};
  for (int r = 0; r < rows; r++) {
    add_values(c, r, 1, c->visible[r].lo, min_int(all.lo, c->visible[r].hi));
  }
  add_values(c, 0, rows, all.lo, all.hi);
  for (int r = 0; r < rows; r++) add_values(c, r, 1, all.hi, c->visible[r].hi);
}

typedef struct {
  float max;
  float sum;
} softmax;

// Turns one row's scores into weights. Padding to whole panels keeps each position in its lane.
static softmax weigh_scores(float *scores, interval visible, float scale) {
  const int lo = visible.lo - visible.lo % TRD_PANEL_COLUMNS;
  const int hi = round_up(visible.hi, TRD_PANEL_COLUMNS);
  for (int i = lo; i < visible.lo; i++) scores[i] = -INFINITY;
  for (int i = visible.hi; i < hi; i++) scores[i] = -INFINITY;
  const float max = trd_largest(scores + lo, hi - lo);
  return (softmax){max, trd_exponentiate(scores + lo, hi - lo, max, scale, scores + lo)};
}

static void merge(softmax *so_far, float *out, softmax next, const float *values, size_t width,
                  float scale) {
  const float max = next.max > so_far->max ? next.max : so_far->max;
  const vf old_share = exponential(splat((so_far->max - max) * scale));
  const vf new_share = exponential(splat((next.max - max) * scale));
  for (size_t i = 0; i < width; i += LANES) {
    store(out + i, fused(load(values + i), new_share, load(out + i) * old_share));
  }
  *so_far = (softmax){max, fused(splat(next.sum), new_share, so_far->sum * old_share)[0]};
}

static void add_chunk(chunk *c, softmax *so_far, float *totals) {
  const trd_attention *a = c->a;
  interval any = {CHUNK, 0};
  interval all = {0, CHUNK};
  for (int r = 0; r < a->rows; r++) {
    const interval own = {max_int(a->lo[r] - c->start, 0), min_int(a->hi[r] - c->start, CHUNK)};
    c->visible[r] = own;
    any = (interval){min_int(any.lo, own.lo), max_int(any.hi, own.hi)};
    all = (interval){max_int(all.lo, own.lo), min_int(all.hi, own.hi)};
  }
  c->first = any.lo;
  score_keys(c, any);
  softmax own[ATTEND_ROWS];
  for (size_t r = 0; r < (size_t)a->rows; r++) {
    if (c->visible[r].lo >= c->visible[r].hi) continue;
    own[r] = weigh_scores(c->scores + r * CHUNK, c->visible[r], a->scale);
  }
  weigh_values(c, all);
  for (size_t r = 0; r < (size_t)a->rows; r++) {
    if (c->visible[r].lo >= c->visible[r].hi) continue;
    merge(&so_far[r], totals + r * c->width, own[r], c->values + r * c->width, c->width, a->scale);
  }
}

void trd_attend_rows(const trd_attention *attention, void *scratch) {
  const size_t rows = attention->rows;
  const int head_width = attention->layer->head_width;
  chunk c = {.a = attention, .width = round_up(head_width, TRD_PANEL_COLUMNS), .scores = scratch};
  c.values = c.scores + rows * CHUNK;
  float *totals = c.values + rows * c.width;
  memset(totals, 0, sizeof(float) * rows * c.width);
  softmax so_far[ATTEND_ROWS];
  interval any = {INT32_MAX, 0};
  for (size_t r = 0; r < rows; r++) {
    so_far[r] = (softmax){-INFINITY, 0};
    c.weights[r] = c.scores + r * CHUNK;
    any = (interval){min_int(any.lo, attention->lo[r]), max_int(any.hi, attention->hi[r])};
  }
  for (c.start = any.lo - any.lo % CHUNK; c.start < any.hi; c.start += CHUNK) {
    c.end = any.hi - c.start;
    add_chunk(&c, so_far, totals);
  }
  for (size_t r = 0; r < rows; r++) {
    for (int i = 0; i < head_width; i += LANES) {
      store_some(attention->out[r] + i, head_width - i,
                 load(totals + r * c.width + i) / so_far[r].sum);
    }
  }
}
