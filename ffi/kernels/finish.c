// Scales a strip of a product's sums, and writes it to its place among the results.
#include "library.h"
#include "simd.h"

enum { STRIP_VECTORS = TRD_STRIP_COLUMNS / LANES };

// One vector of a strip. Where there is no scale or bias, it has ones that change no bit.
typedef struct {
  vf scale;
  vf bias;
  int column;
  int count;
} strip_vector;

INLINE void finish_rows(trd_finish f, const strip_vector *vectors, bool is_whole, const float *sums,
                        float *out) {
  for (int row = 0; row < f.rows; row++, sums += TRD_STRIP_COLUMNS) {
    const float factor = f.factors ? 1 / (f.divisor * f.factors[row]) : 1;
    float *own = out + (size_t)f.places[row] * f.columns;
    // A result's lines were last in another core's cache, or in none.
    const float *later = out + (size_t)f.places[min_int(row + ROWS_AHEAD, f.rows - 1)] * f.columns;
    UNROLL for (size_t v = 0; v < STRIP_VECTORS; v++) {
      const strip_vector *at = &vectors[v];
      if (!is_whole && at->count <= 0) continue;
      if (v % PANEL_VECTORS == 0) __builtin_prefetch(later + at->column, 1);
      const vf y = (load(sums + v * LANES) * at->scale + at->bias) * factor;
      store_some(own + at->column, is_whole ? LANES : at->count, y);
    }
  }
}

void trd_finish_strip(const trd_finish *finish, const float *sums, float *out) {
  strip_vector vectors[STRIP_VECTORS];
  UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
    const int panel = v / PANEL_VECTORS;
    const int column =
        finish->panels.first + panel * finish->panels.step + v % PANEL_VECTORS * LANES;
    const int count = panel < finish->panels.count ? finish->columns - column : 0;
    vectors[v] = (strip_vector){splat(1), splat(-0.0F), column, count};
    if (count > 0 && finish->scale) vectors[v].scale = load_some(finish->scale + column, count, 0);
    if (count > 0 && finish->bias) vectors[v].bias = load_some(finish->bias + column, count, 0);
  }
  if (vectors[STRIP_VECTORS - 1].count >= LANES) {
    finish_rows(*finish, vectors, true, sums, out);
  } else {
    finish_rows(*finish, vectors, false, sums, out);
  }
}
