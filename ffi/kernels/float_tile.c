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
  // From this many rows on, halves are converted apart. It is shown to pay only with AVX2.
  WIDENED_ROWS = LANES == 8 ? 18 : INT32_MAX,
  WIDENED_VECTORS = CHUNK_BYTES / sizeof(vf),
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

INLINE void prefetch_ahead(const uint8_t *weights, uintptr_t ahead) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie in another allocation.
  __builtin_prefetch((const void *)((uintptr_t)weights + ahead));
}

INLINE void tile(const float_job *job, int format, int rows, int first_panel, int panels) {
  const int vectors = panels * PANEL_VECTORS;
  const size_t vector_bytes = (size_t)LANES * BLOCK_LAYOUTS[format].bytes;
  const size_t panel_bytes = job->w->panel_bytes;
  const size_t k_bytes = job->w->k_bytes;
  // A line holds two rows of a panel of halves, so its even and odd panels take turns to prefetch.
  const int sharing = BLOCK_LAYOUTS[format].bytes == 2 && panels > 1 ? 2 : 1;
  uintptr_t ahead = job->w->ahead;
  const uintptr_t other_turn = sharing > 1 ? ahead ^ (ahead + panel_bytes) : 0;
  const uint8_t *w = job->w->bytes + first_panel * panel_bytes;
  float *out = job->sums + (size_t)first_panel * TRD_PANEL_COLUMNS;
  const float *x[FLOAT_ROWS];
  vf sums[FLOAT_ROWS][STRIP_PANELS * PANEL_VECTORS];
  UNROLL for (int r = 0; r < rows; r++) {
    x[r] = job->x[r] + job->from;
    UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = (vf){0};
  }
  if (!job->w->is_first) {
    UNROLL for (int r = 0; r < rows; r++) {
      UNROLL for (int v = 0; v < vectors; v++) {
        sums[r][v] = load(out + r * job->stride + (size_t)v * LANES);
      }
    }
  }
  for (size_t k = 0, depth = job->depth; k < depth; k++, w += k_bytes, ahead ^= other_turn) {
    vf weights[STRIP_PANELS * PANEL_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) {
      const uint8_t *panel = w + v / PANEL_VECTORS * panel_bytes;
      if (v % (sharing * PANEL_VECTORS) == 0) prefetch_ahead(panel, ahead);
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

static void sweep_singles(float_job job, int rows) { sweep_rows(job, TRD_FORMAT_F32, rows); }

// Converts a tile's weights once for all the rows, a piece at a time. Inlined, it would give
// every product its large frame.
__attribute__((noinline)) static void sweep_widened(float_job job, int rows) {
  const trd_float_panels w = *job.w;
  const int panels = tile_panels(FLOAT_ROWS);
  const int piece = WIDENED_VECTORS / (panels * PANEL_VECTORS);
  vf widened[WIDENED_VECTORS];
  for (int first = 0; first < w.count; first += panels) {
    const int count = min_int(panels, w.count - first);
    for (int from = 0; from < job.depth; from += piece) {
      const int depth = min_int(piece, job.depth - from);
      vf *out = widened;
      for (int panel = first; panel < first + count; panel++) {
        const uint8_t *in = w.bytes + panel * w.panel_bytes + from * w.k_bytes;
        for (int k = 0; k < depth; k++, in += w.k_bytes) {
          prefetch_ahead(in, w.ahead);
          UNROLL for (size_t v = 0; v < PANEL_VECTORS; v++) *out++ = load_f16(in + 2 * v * LANES);
        }
      }
      const size_t k_bytes = sizeof(vf) * PANEL_VECTORS;
      const trd_float_panels own = {(uint8_t *)widened,     k_bytes, depth * k_bytes,
                                    TRD_FORMAT_F32,         count,   0,
                                    w.is_first && from == 0};
      float *sums = job.sums + (size_t)first * TRD_PANEL_COLUMNS;
      sweep_singles((float_job){&own, job.x, sums, job.stride, job.from + from, depth}, rows);
    }
  }
}

void trd_float_product(const trd_float_panels *w, const float *const *x, int rows, int from,
                       int depth, float *sums, size_t stride) {
  const float_job job = {w, x, sums, stride, from, depth};
  if (w->format == TRD_FORMAT_F32) sweep_singles(job, rows);
  if (w->format == TRD_FORMAT_F16 && rows >= WIDENED_ROWS) sweep_widened(job, rows);
  if (w->format == TRD_FORMAT_F16 && rows < WIDENED_ROWS) sweep_rows(job, TRD_FORMAT_F16, rows);
  if (w->format == TRD_FORMAT_BF16) sweep_rows(job, TRD_FORMAT_BF16, rows);
}

// Unpacks whole blocks of INT4 into panels of float32, which every row then passes over.
static trd_float_panels widen_int4(const trd_product *p, int first, int panels, int from,
                                   int depth) {
  const size_t block_bytes = column_bytes(TRD_FORMAT_INT4, 32) * TRD_PANEL_COLUMNS;
  const size_t blocks = divide_up(depth, 32);
  vf *out = p->scratch;
  for (int panel = first; panel < first + panels; panel++) {
    const uint8_t *block = p->panels + panel * p->panel_bytes + from / 32 * block_bytes;
    for (size_t b = 0; b < blocks; b++, block += block_bytes, out += (size_t)32 * PANEL_VECTORS) {
      for (size_t word = 0; word < (size_t)4 * PANEL_VECTORS; word++) {
        const uint8_t *at = block + (size_t)2 * TRD_PANEL_COLUMNS + word * sizeof(vi);
        __builtin_prefetch(at + PREFETCH_BYTES);
        // Flipping a nibble's top bit makes it code - 8 in two's complement.
        const vu nibbles = (vu)load_int(at) ^ 0x88888888;
        UNROLL for (int i = 0; i < 8; i++) {
          const size_t k = word / PANEL_VECTORS * 4 + i / 2 + (size_t)i % 2 * 16;
          out[k * PANEL_VECTORS + word % PANEL_VECTORS] =
              to_float((vi)(nibbles << (28 - 4 * i)) >> 28);
        }
      }
    }
  }
  const size_t k_bytes = sizeof(vf) * PANEL_VECTORS;
  return (trd_float_panels){p->scratch,     k_bytes, 32 * blocks * k_bytes,
                            TRD_FORMAT_F32, panels,  .ahead = 0};
}

static void multiply(int format, const trd_product *p) {
  const bool is_packed = format == TRD_FORMAT_INT4;
  const size_t k_bytes = column_bytes(is_packed ? TRD_FORMAT_F32 : format, TRD_PANEL_COLUMNS);
  const bool single_pass = p->rows <= FLOAT_ROWS && !is_packed;
  const int panels = single_pass ? STRIP_PANELS : tile_panels(FLOAT_ROWS);
  const int chunk = single_pass ? p->depth : CHUNK_BYTES / (panels * (int)k_bytes);
  for (int from = 0; from < p->depth; from += chunk) {
    const int depth = min_int(chunk, p->depth - from);
    for (int panel = 0; panel < STRIP_PANELS; panel += panels) {
      const trd_float_panels w =
          is_packed ? widen_int4(p, panel, panels, from, depth)
                    : (trd_float_panels){p->panels + panel * p->panel_bytes + from * k_bytes,
                                         k_bytes,
                                         p->panel_bytes,
                                         format,
                                         panels,
                                         .ahead = PREFETCH_BYTES};
      trd_float_product(&w, p->x, p->rows, from, depth, p->sums + (size_t)panel * TRD_PANEL_COLUMNS,
                        TRD_STRIP_COLUMNS);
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
  static const trd_format_kernels NAME = {.multiply = multiply_##NAME, .decode = decode_##NAME};

FLOAT_FORMAT(F32)
FLOAT_FORMAT(F16)
FLOAT_FORMAT(BF16)

static void multiply_int4(const trd_product *p) { multiply(TRD_FORMAT_INT4, p); }
static const trd_format_kernels INT4 = {.multiply = multiply_int4};

const trd_format_kernels *trd_format_table(int32_t format) {
  static const trd_format_kernels *const TABLES[TRD_FORMAT_COUNT] = {
      [TRD_FORMAT_F32] = &F32,
      [TRD_FORMAT_F16] = &F16,
      [TRD_FORMAT_BF16] = &BF16,
      [TRD_FORMAT_INT4] = &INT4,
  };
  return TABLES[format];
}
