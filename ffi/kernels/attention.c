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
  // Where the head lies in a page, and the bytes of its keys, or of its values.
  size_t head_offset;
  size_t plane_bytes;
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
  return c->a->pages[(c->start + position) / TRD_PAGE_TOKENS] + c->head_offset;
}

// Pages lie apart, so the CPU cannot guess what is read next: a chunk's keys page by page, then its
// values, then the next chunk's keys. Each plane is fetched while the one before it is multiplied.
static uintptr_t to_next_plane(const chunk *c, int position, bool from_values) {
  const uintptr_t plane = c->plane_bytes;
  const uintptr_t own = (uintptr_t)keys_of(c, position);
  const int next = round_up(position + 1, TRD_PAGE_TOKENS);
  if (next < min_int(CHUNK, c->end)) return (uintptr_t)keys_of(c, next) - own;
  if (!from_values) return (uintptr_t)keys_of(c, c->first) + plane - own;
  return next < c->end ? (uintptr_t)keys_of(c, next) - plane - own : 0;
}

// As column_bytes gives it, but without a division for each page.
static size_t panel_row_bytes(const chunk *c) {
  return (size_t)TRD_PANEL_COLUMNS * BLOCK_LAYOUTS[c->a->layer->format].bytes;
}

static int page_end(int position, int limit) {
  return min_int(round_up(position + 1, TRD_PAGE_TOKENS), limit);
}

// Fills the scores of every panel of keys that `any` touches, visible or not.
static void score_keys(const chunk *c, interval any) {
  const trd_kv_layer *layer = c->a->layer;
  const size_t k_bytes = panel_row_bytes(c);
  const int lo = any.lo - any.lo % TRD_PANEL_COLUMNS;
  const int hi = round_up(any.hi, TRD_PANEL_COLUMNS);
  for (int at = lo; at < hi; at = page_end(at, hi)) {
    trd_float_panels keys = {keys_of(c, at),
                             k_bytes,
                             k_bytes * c->width,
                             layer->format,
                             (page_end(at, hi) - at) / TRD_PANEL_COLUMNS,
                             .ahead = to_next_plane(c, at, false),
                             .is_first = true};
    keys.bytes += at % TRD_PAGE_TOKENS / TRD_PANEL_COLUMNS * keys.panel_bytes;
    trd_float_product(&keys, c->a->queries, c->a->rows, 0, layer->head_width, c->scores + at,
                      CHUNK);
  }
}

static void add_values(const chunk *c, int first_row, int rows, int lo, int hi) {
  const trd_kv_layer *layer = c->a->layer;
  const size_t k_bytes = c->plane_bytes / TRD_PAGE_TOKENS;
  for (int at = lo; at < hi; at = page_end(at, hi)) {
    const trd_float_panels values = {keys_of(c, at) + c->plane_bytes +
                                         at % TRD_PAGE_TOKENS * k_bytes,
                                     k_bytes,
                                     panel_row_bytes(c),
                                     layer->format,
                                     (int)c->width / TRD_PANEL_COLUMNS,
                                     .ahead = to_next_plane(c, at, true)};
    trd_float_product(&values, c->weights + first_row, rows, at, page_end(at, hi) - at,
                      c->values + first_row * c->width, c->width);
  }
}

// How many rows from `first` on see what it sees, as the heads of one token do.
static int rows_alike(const chunk *c, int first) {
  int r = first + 1;
  while (r < c->a->rows && !memcmp(&c->visible[r], &c->visible[first], sizeof(interval))) r++;
  return r - first;
}

// Rows share the pass over the positions that all of them see, and take the rest token by token.
static void weigh_values(const chunk *c, interval all) {
  const int rows = c->a->rows;
  memset(c->values, 0, sizeof(float) * rows * c->width);
  if (all.lo >= all.hi) all = (interval){CHUNK, CHUNK};
  for (int r = 0, alike; r < rows; r += alike) {
    alike = rows_alike(c, r);
    add_values(c, r, alike, c->visible[r].lo, min_int(all.lo, c->visible[r].hi));
  }
  add_values(c, 0, rows, all.lo, all.hi);
  for (int r = 0, alike; r < rows; r += alike) {
    alike = rows_alike(c, r);
    add_values(c, r, alike, all.hi, c->visible[r].hi);
  }
}

enum { PADDED_ROWS = (ATTEND_ROWS + LANES - 1) / LANES * LANES };

// By row, so that one vector serves several.
typedef struct {
  float max[PADDED_ROWS];
  float sum[PADDED_ROWS];
} softmaxes;

// Turns one row's scores into weights. Padding to whole panels keeps each position in its lane.
static void weigh_scores(const chunk *c, size_t row, softmaxes *own) {
  const interval visible = c->visible[row];
  float *scores = c->scores + row * CHUNK;
  const int lo = visible.lo - visible.lo % TRD_PANEL_COLUMNS;
  const int hi = round_up(visible.hi, TRD_PANEL_COLUMNS);
  for (int i = lo; i < visible.lo; i++) scores[i] = -INFINITY;
  for (int i = visible.hi; i < hi; i++) scores[i] = -INFINITY;
  own->max[row] = trd_largest(scores + lo, hi - lo);
  own->sum[row] = trd_exponentiate(scores + lo, hi - lo, own->max[row], c->a->scale, scores + lo);
}

static bool sees_any(const chunk *c, size_t row) { return c->visible[row].lo < c->visible[row].hi; }

static void merge(const chunk *c, const softmaxes *own, softmaxes *so_far, float *totals) {
  const size_t rows = c->a->rows;
  const size_t width = c->width;
  for (size_t first = 0; first < rows; first += LANES) {
    const vf old_max = load(so_far->max + first);
    const vf new_max = load(own->max + first);
    const vf max = choose(new_max > old_max, new_max, old_max);
    vf shares[] = {(old_max - max) * c->a->scale, (new_max - max) * c->a->scale};
    exponentials(shares, 2);
    const vf sum = fused(load(own->sum + first), shares[1], load(so_far->sum + first) * shares[0]);
    for (size_t lane = 0, r = first; lane < LANES && r < rows; lane++, r++) {
      if (!sees_any(c, r)) continue;
      so_far->max[r] = max[lane];
      so_far->sum[r] = sum[lane];
      const vf old_share = splat(shares[0][lane]);
      const vf new_share = splat(shares[1][lane]);
      for (size_t i = r * width; i < (r + 1) * width; i += LANES) {
        store(totals + i, fused(load(c->values + i), new_share, load(totals + i) * old_share));
      }
    }
  }
}

static void add_chunk(chunk *c, softmaxes *so_far, float *totals) {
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
  softmaxes own = {0};
  for (size_t r = 0; r < (size_t)a->rows; r++) {
    if (sees_any(c, r)) weigh_scores(c, r, &own);
  }
  weigh_values(c, all);
  merge(c, &own, so_far, totals);
}

void trd_attend_rows(const trd_attention *attention, void *scratch) {
  const size_t rows = attention->rows;
  const int head_width = attention->layer->head_width;
  chunk c = {.a = attention,
             .width = round_up(head_width, TRD_PANEL_COLUMNS),
             .head_offset = kv_head_offset(attention->layer, attention->head),
             .plane_bytes = kv_plane_bytes(attention->layer),
             .scores = scratch};
  c.values = c.scores + rows * CHUNK;
  float *totals = c.values + rows * c.width;
  memset(totals, 0, sizeof(float) * rows * c.width);
  softmaxes so_far = {0};
  interval any = {INT32_MAX, 0};
  for (size_t r = 0; r < rows; r++) {
    so_far.max[r] = -INFINITY;
    c.weights[r] = c.scores + r * CHUNK;
    any = (interval){min_int(any.lo, attention->lo[r]), max_int(any.hi, attention->hi[r])};
  }
  for (c.start = any.lo - any.lo % CHUNK; c.start < any.hi; c.start += CHUNK) {
    c.end = any.hi - c.start;
    add_chunk(&c, &so_far, totals);
  }
  for (size_t r = 0; r < rows; r++) {
    for (int i = 0; i < head_width; i += LANES) {
      store_some(attention->out[r] + i, head_width - i,
                 load(totals + r * c.width + i) / so_far.sum[r]);
    }
  }
}
