// Sums under the weights of a distribution.
#include "library.h"
#include "vector_math.h"

float trd_moment(const float *x, const float *weights, int count, float centre) {
  sum16 sum = {0};
  for (int first = 0; first < count; first += 16) {
    UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      const int i = first + v * LANES;
      const vf deviation = load_some(x + i, count - i, centre) - centre;
      sum.part[v] = fused(load_some(weights + i, count - i, 0), deviation, sum.part[v]);
    }
  }
  return total_of(sum);
}

void trd_weigh(const float *const *weights, int rows, const float *values, int entries, int width,
               size_t stride, float *sums) {
  // A strip of the values stays in L1 while every row passes over it.
  for (int first = 0; first < width; first += TRD_STRIP_COLUMNS) {
    const int panels = divide_up(min_int(TRD_STRIP_COLUMNS, width - first), TRD_PANEL_COLUMNS);
    const trd_float_panels strip = {(const uint8_t *)(values + first),
                                    sizeof(float) * stride,
                                    sizeof(float) * TRD_PANEL_COLUMNS,
                                    TRD_FORMAT_F32,
                                    panels,
                                    .ahead = 0};
    trd_float_product(&strip, weights, rows, 0, entries, sums + first, stride);
  }
}
