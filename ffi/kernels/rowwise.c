// Kernels that work along one row. Sums go through 16 lanes (see sum16); the rest is elementwise.
#include <math.h>

#include "library.h"
#include "vector_math.h"

// The sum of x - mean, or of its square.
INLINE float sum_deviations(const float *x, int count, float mean, bool squared) {
  sum16 sum = {0};
  for (int first = 0; first < count; first += 16) {
    UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      const int i = first + v * LANES;
      const vf deviation = load_some(x + i, count - i, mean) - mean;
      sum.part[v] = squared ? fused(deviation, deviation, sum.part[v]) : sum.part[v] + deviation;
    }
  }
  return total_of(sum);
}

INLINE void normalize(const trd_norm *op, const float *x, float mean, float variance, float *out) {
  const float scale = 1 / sqrtf(variance + op->epsilon);
  for (int i = 0, span = op->span; i < span; i += LANES) {
    const int left = span - i;
    vf y = (load_some(x + i, left, 0) - mean) * scale * load_some(op->gain + i, left, 0);
    if (op->shift) y += load_some(op->shift + i, left, 0);
    store_some(out + i, left, y);
  }
}

void trd_norm_row(const trd_norm *op, const float *x, float *out) {
  const int span = op->span;
  for (int first = 0; first < op->width; first += span, x += span, out += span) {
    const float mean = op->centered ? sum_deviations(x, span, 0, false) / (float)span : 0;
    normalize(op, x, mean, sum_deviations(x, span, mean, true) / (float)span, out);
  }
}

// The rows' sums are added in float64, rising, since a sequence may be of any length.
INLINE float mean_deviation(const float *x, size_t rows, int width, float mean, bool squared) {
  double total = 0;
  for (size_t r = 0; r < rows; r++) total += sum_deviations(x + r * width, width, mean, squared);
  return (float)(total / (double)(rows * width));
}

void trd_norm_rows(const trd_norm *op, const float *x, int rows, float *out) {
  const float mean = mean_deviation(x, rows, op->span, 0, false);
  const float variance = mean_deviation(x, rows, op->span, mean, true);
  for (size_t at = 0; rows-- > 0; at += op->span) normalize(op, x + at, mean, variance, out + at);
}

// (a, b) becomes (a cos - b sin, b cos + a sin), with every product rounded.
static void rotate_halves(const float *x, const float *angles, int pairs, float *out) {
  for (int i = 0; i < pairs; i += LANES) {
    const int left = pairs - i;
    const vf a = load_some(x + i, left, 0);
    const vf b = load_some(x + pairs + i, left, 0);
    const vf cosine = load_some(angles + i, left, 0);
    const vf sine = load_some(angles + pairs + i, left, 0);
    store_some(out + i, left, a * cosine - b * sine);
    store_some(out + pairs + i, left, b * cosine + a * sine);
  }
}

// The same for neighbours. `cosines` and `sines` hold each angle twice, the first sine negated.
static void rotate_neighbours(const float *x, const float *cosines, const float *sines, int count,
                              float *out) {
  typedef uint64_t pairs __attribute__((vector_size(sizeof(vf))));
  for (int i = 0; i < count; i += LANES) {
    const int left = count - i;
    const vf own = load_some(x + i, left, 0);
    const vf partner = (vf)((pairs)own << 32 | (pairs)own >> 32);
    store_some(out + i, left,
               own * load_some(cosines + i, left, 0) + partner * load_some(sines + i, left, 0));
  }
}

void trd_rope_row(const trd_rope *op, const float *x, const float *angles, float *out) {
  const int turned = 2 * op->pairs;
  float cosines[TRD_MAX_HEAD_WIDTH];
  float sines[TRD_MAX_HEAD_WIDTH];
  for (int i = 0; op->adjacent && i < turned; i++) {
    cosines[i] = angles[i / 2];
    sines[i] = i % 2 ? angles[op->pairs + i / 2] : -angles[op->pairs + i / 2];
  }
  for (int head = 0; head < op->width; head += op->head_width) {
    const int first = head + op->first;
    for (int i = head; i < first; i++) out[i] = x[i];
    if (op->adjacent) {
      rotate_neighbours(x + first, cosines, sines, turned, out + first);
    } else {
      rotate_halves(x + first, angles, op->pairs, out + first);
    }
    for (int i = first + turned; i < head + op->head_width; i++) out[i] = x[i];
  }
}

void trd_accumulate(const float *x, float weight, int count, float *out) {
  for (int i = 0; i < count; i += LANES) {
    const int left = count - i;
    store_some(out + i, left,
               fused(load_some(x + i, left, 0), splat(weight), load_some(out + i, left, 0)));
  }
}

void trd_remember(const float *value, float write, float read, int count, float *slot, float *out) {
  for (int i = 0; i < count; i += LANES) {
    const int left = count - i;
    const vf kept = load_some(slot + i, left, 0) * (1 - write);
    const vf held = fused(splat(write), load_some(value + i, left, 0), kept);
    store_some(slot + i, left, held);
    store_some(out + i, left, fused(splat(read), held, load_some(out + i, left, 0)));
  }
}

// Flips the magnitude of negative floats, so that integer order is float order. Its own inverse.
INLINE vi ordered(vi bits) { return bits ^ (vi)((vu)(bits >> 31) >> 1); }

float trd_largest(const float *x, int count) {
  vi most = splat_int(INT32_MIN);
  vi unordered = {0};
  for (int i = 0; i < count; i += LANES) {
    const vi bits = (vi)load_some(x + i, count - i, -INFINITY);
    unordered |= (bits & INT32_MAX) > 0x7f800000;
    most = larger_int(ordered(bits), most);
  }
  return sum_lanes(unordered) ? NAN : ((vf)ordered(splat_int(max_lane(most))))[0];
}

float trd_exponentiate(const float *x, int count, float max, float scale, float *out) {
  sum16 sum = {0};
  int first = 0;
  for (; first + MOST_ABREAST * LANES <= count; first += MOST_ABREAST * LANES) {
    vf weights[MOST_ABREAST];
    UNROLL for (size_t v = 0; v < MOST_ABREAST; v++) {
      weights[v] = (load(x + first + v * LANES) - max) * scale;
    }
    exponentials(weights, MOST_ABREAST);
    UNROLL for (size_t v = 0; v < MOST_ABREAST; v++) {
      store(out + first + v * LANES, weights[v]);
      sum.part[v % PANEL_VECTORS] += weights[v];
    }
  }
  for (; first < count; first += 16) {
    UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
      const int i = first + v * LANES;
      const vf weight = exponential((load_some(x + i, count - i, -INFINITY) - max) * scale);
      store_some(out + i, count - i, weight);
      sum.part[v] += weight;
    }
  }
  return total_of(sum);
}
