// Functions and reductions whose bits are the same at every vector width.
#ifndef TRD_VECTOR_MATH_H
#define TRD_VECTOR_MATH_H

#include "simd.h"

// Adding this rounds a float of magnitude below 2^22 to an integer, ties to even, and leaves that
// integer in the low bits.
#define ROUNDER 0x1.8p23F

INLINE vi round_to_int(vf x) { return (vi)((vu)(x + ROUNDER) - (vu)splat(ROUNDER)); }

// The nearest integer, with halves away from zero.
INLINE vi round_away(vf x) {
  return __builtin_convertvector(x + (vf)(((vi)x & INT32_MIN) | (vi)splat(0x1.fffffep-2F)), vi);
}

enum { MOST_ABREAST = 4 };

// x = e^x within two units in the last place. Zero below -87, e^88 above 88, and NaN for NaN.
// Each is a long chain of steps, and a CPU looks too little ahead to overlap the chains itself.
INLINE void exponentials(vf *x, int count) {
  static const float TAYLOR[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  vf powers[MOST_ABREAST];
  vf r[MOST_ABREAST];
  UNROLL for (int i = 0; i < count; i++) {
    const vi vanishes = x[i] < -87.0F;
    const vf within = choose(x[i] > 88.0F, splat(88.0F), (vf)((vi)x[i] & ~vanishes));
    const vf rounded = fused(within, splat(0x1.715476p0F), splat(ROUNDER));
    const vf twos = rounded - ROUNDER;
    // x = twos * ln 2 + r, with ln 2 in two parts; then the series of e^r.
    r[i] = fused(twos, splat(-0x1.7f7d1cp-20F), fused(twos, splat(-0x1.62e4p-1F), within));
    powers[i] = (vf)((vi)(((vu)rounded << 23) + (vu)splat(1.0F)) & ~vanishes);
    x[i] = splat(1.0F / 5040);
  }
  UNROLL for (int term = 0; term < 7; term++) {
    UNROLL for (int i = 0; i < count; i++) {
      x[i] = fused(x[i], r[i], splat(TAYLOR[term]));
      if (count > 1) KEEP_IN_REGISTER(x[i]);
    }
  }
  UNROLL for (int i = 0; i < count; i++) x[i] *= powers[i];
}

INLINE vf exponential(vf x) {
  exponentials(&x, 1);
  return x;
}

// log(1 + e^x) = max(x, 0) + 2 atanh(s), where s = y / (2 + y) <= 1/3 for y = e^-|x|.
INLINE vf softplus(vf x) {
  const vf y = exponential((vf)((vi)x | INT32_MIN));
  const vf s = y / (2 + y);
  vf series = splat(2.0F / 15);
  UNROLL for (int n = 13; n > 0; n -= 2) series = fused(series, s * s, splat(2.0F / (float)n));
  return fused(series, s, (vf)((vi)x & (x > 0.0F)));
}

// (1 + erf(x / sqrt(2))) / 2. The tail beyond |x| is t * P(t) * exp(-x^2 / 2) with
// t = 1 / (1 + 0.3 |x|), where P is a least-squares fit within 6e-8 of it, relatively, up to |x|
// = 8.
INLINE vf normal_distribution(vf x) {
  static const float P[] = {0.037834138F, -0.166348433F, 0.22243824F,  -0.0688721775F,
                            0.136856196F, 0.0973000816F, 0.121192985F, 0.119599F};
  const vf t = 1 / fused((vf)((vi)x & INT32_MAX), splat(0.3F), splat(1));
  vf series = splat(P[0]);
  UNROLL for (int i = 1; i < 8; i++) series = fused(series, t, splat(P[i]));
  const vf tail = t * series * exponential(x * x * -0.5F);
  return choose(x > 0.0F, 1 - tail, tail);
}

// Element i of a long sum goes to lane i mod 16, whatever the vector width.
typedef struct {
  vf part[PANEL_VECTORS];
} sum16;

// Folds the 16 lanes in half four times.
INLINE float total_of(sum16 sum) {
  float lanes[16];
  memcpy(lanes, &sum, sizeof lanes);
  UNROLL for (int half = 8; half > 0; half /= 2) {
    for (int i = 0; i < half; i++) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// The largest |x| of a whole number of vectors. Compared as integers, NaN wins.
INLINE float largest_magnitude(const float *x, int count) {
  vi most = {0};
  for (int i = 0; i < count; i += LANES) {
    vi magnitude = load_int(x + i) & INT32_MAX;
    most = larger_int(magnitude, most);
  }
  return ((vf)splat_int(max_lane(most)))[0];
}

#endif
