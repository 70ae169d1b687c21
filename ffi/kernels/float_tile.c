// Products with float weights, which also serve attention: a page's keys and values are panels too.
//
// Order: each sum takes one fma for each k, rising. Lanes are columns, so none is summed across.
#include "library.h"
#include "simd.h"

enum {
  FLOAT_ROWS = FLOAT_ACCUMULATORS / PANEL_VECTORS < 6 ? FLOAT_ACCUMULATORS / PANEL_VECTORS : 6,
  STRIP_PANELS = TRD_STRIP_COLUMNS / TRD_PANEL_COLUMNS,
  // Weights that stay in L1 while every row passes over them.
  CHUNK_BYTES = 16 << 10,
  PREFETCH_BYTES = 1024,
};

typedef struct {
  const trd_float_panels *w;
  const float *const *x;
  float *sums;
  size_t stride;
  int from;
  int depth;
} float_job;

// As many panels as the registers hold sums for: a power of two, so that it divides a strip.
INLINE int tile_panels(int rows) {
  const int fit = FLOAT_ACCUMULATORS / (rows * PANEL_VECTORS);
  return fit >= 4 ? 4 : fit >= 2 ? 2 : 1;
}

INLINE void tile(const float_job *job, int format, int rows, int first_panel, int panels) {
  const int vectors = panels * PANEL_VECTORS;
  const size_t vector_bytes = (size_t)LANES * BLOCK_LAYOUTS[format].bytes;
  const size_t panel_bytes = job->w->panel_bytes;
  const size_t k_bytes = job->w->k_bytes;
  const uint8_t *w = job->w->bytes + first_panel * panel_bytes;
  float *out = job->sums + (size_t)first_panel * TRD_PANEL_COLUMNS;
  const float *x[FLOAT_ROWS];
  vf sums[FLOAT_ROWS][STRIP_PANELS * PANEL_VECTORS];
  UNROLL for (int r = 0; r < rows; r++) {
    x[r] = job->x[r] + job->from;
    UNROLL for (int v = 0; v < vectors; v++) {
      sums[r][v] = load(out + r * job->stride + (size_t)v * LANES);
    }
  }
  for (size_t k = 0, depth = job->depth; k < depth; k++, w += k_bytes) {
    vf weights[STRIP_PANELS * PANEL_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
      const uint8_t *panel = w + v / PANEL_VECTORS * panel_bytes;
      if (rows < FLOAT_ROWS && v % PANEL_VECTORS == 0) __builtin_prefetch(panel + PREFETCH_BYTES);
      weights[v] = load_float(format, panel + v % PANEL_VECTORS * vector_bytes);
    }
    UNROLL for (int r = 0; r < rows; r++) {
      const vf value = splat(x[r][k]);
      UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = fused(value, weights[v], sums[r][v]);
    }
  }
  UNROLL for (int r = 0; r < rows; r++) {
    UNROLL for (int v = 0; v < vectors; v++) {
      store(out + r * job->stride + (size_t)v * LANES, sums[r][v]);
    }
  }
}

INLINE void sweep_panels(const float_job *job, int format, int rows) {
  const int wide = tile_panels(rows);
  int panel = 0;
  for (; panel + wide <= job->w->count; panel += wide) tile(job, format, rows, panel, wide);
  for (; wide > 1 && panel < job->w->count; panel++) tile(job, format, rows, panel, 1);
}

INLINE void sweep_rows(float_job job, int format, int rows) {
  for (; rows >= FLOAT_ROWS; rows -= FLOAT_ROWS) {
    sweep_panels(&job, format, FLOAT_ROWS);
    job.x += FLOAT_ROWS;
    job.sums += FLOAT_ROWS * job.stride;
  }
  UNROLL for (int height = 1; height < FLOAT_ROWS; height++) {
    if (rows == height) sweep_panels(&job, format, height);
  }
}

void trd_float_product(const trd_float_panels *w, const float *const *x, int rows, int from,
                       int depth, float *sums, size_t stride) {
  const float_job job = {w, x, sums, stride, from, depth};
  if (w->format == TRD_FORMAT_F32) sweep_rows(job, TRD_FORMAT_F32, rows);
  if (w->format == TRD_FORMAT_F16) sweep_rows(job, TRD_FORMAT_F16, rows);
  if (w->format == TRD_FORMAT_BF16) sweep_rows(job, TRD_FORMAT_BF16, rows);
}

static void multiply(int format, const trd_product *p) {
  const size_t k_bytes = column_bytes(format, TRD_PANEL_COLUMNS);
  const bool single_pass = p->rows <= FLOAT_ROWS;
  const int panels = single_pass ? STRIP_PANELS : tile_panels(FLOAT_ROWS);
  const int chunk = single_pass ? p->depth : CHUNK_BYTES / (panels * (int)k_bytes);
  trd_float_panels w = {NULL, k_bytes, p->panel_bytes, format, panels};
  for (int from = 0; from < p->depth; from += chunk) {
    for (int panel = 0; panel < STRIP_PANELS; panel += panels) {
      w.bytes = p->panels + panel * w.panel_bytes + from * k_bytes;
      trd_float_product(&w, p->x, p->rows, from, min_int(chunk, p->depth - from),
                        p->sums + (size_t)panel * TRD_PANEL_COLUMNS, TRD_STRIP_COLUMNS);
    }
  }
}

INLINE void decode(int format, const uint8_t *panel, int column, int depth, float *out) {
  const int lane = column % LANES;
  panel += column_bytes(format, column - lane);
  for (int k = 0; k < depth; k++, panel += column_bytes(format, TRD_PANEL_COLUMNS)) {
    out[k] = load_float(format, panel)[lane];
  }
}

#define FLOAT_FORMAT(NAME)                                                                         \
  static void multiply_##NAME(const trd_product *p) { multiply(TRD_FORMAT_##NAME, p); }            \
  static void decode_##NAME(const uint8_t *panel, int column, int depth, float *out) {             \
    decode(TRD_FORMAT_##NAME, panel, column, depth, out);                                          \
  }                                                                                                \
  static const trd_format_kernels NAME = {TRD_STRIP_COLUMNS, .multiply = multiply_##NAME,          \
                                          .decode = decode_##NAME};

FLOAT_FORMAT(F32)
FLOAT_FORMAT(F16)
FLOAT_FORMAT(BF16)

const trd_format_kernels *trd_format_table(int32_t format) {
  static const trd_format_kernels *const TABLES[TRD_FORMAT_COUNT] = {
      [TRD_FORMAT_F32] = &F32,
      [TRD_FORMAT_F16] = &F16,
      [TRD_FORMAT_BF16] = &BF16,
  };
  return TABLES[format];
}
