// Quantized weights by int8 activations, on the tensor cores. A panel's word is four weights of one
// column, which is just what a lane holds of A, so fragments come straight from memory.
//
// Order: a block's dot product I is an exact int32, and so is M, that of its mins. Blocks join in
// rising k as on the CPU: sum = fma(I, d * dx, sum), and then sum = fma(M, -dmin * dx, sum).
#pragma once

#include "lanes.cuh"
#include "tile.cuh"

constexpr int SPANS = BLOCK_WEIGHTS / 32;
constexpr size_t PANEL_BLOCK_BYTES = BLOCK_BYTES * TRD_PANEL_COLUMNS;
constexpr int EVERY_BYTE = 0x01010101;

// code - zero in each byte. The top bits keep a borrow from crossing into the next.
INLINE int centered(vi codes, int zero) {
  return zero ? (int)((((vu)codes | 0x80808080) - zero * EVERY_BYTE) ^ 0x80808080) : codes;
}

// Block `b` of the lane's column among the `eighth`-th eight of the tile.
INLINE block block_at(const Run &run, int eighth, int b) {
  return {run.panels + eighth / 2 * run.panel_bytes + b * PANEL_BLOCK_BYTES,
          (size_t)(eighth % 2 * 8 + fragment_row())};
}

// The lane's two quads of a span, of its row among the `tile`-th eight.
INLINE int2 codes_at(const Run &run, int tile, int span) {
  return ((const int2 *)run.row(8 * tile + fragment_row()))[4 * span + fragment_run()];
}

template <const unpacker &U, int ROWS, int PANELS> struct IntegerProduct {
  using Sum = float;
  static constexpr int EIGHTHS = 2 * PANELS;
  static constexpr int TILES = ROWS / 8;
  static constexpr bool HAS_SCALES = U.group != 0;
  static constexpr bool HAS_MINS = U.mins != nullptr;
  static constexpr bool HAS_DMIN = U.dmin != nullptr;
  // Small sums start from the bits of 1.5 * 2^23, so that a subtraction makes them floats.
  static constexpr int START = HAS_SCALES ? 0 : 0x4b400000;
  float sums[EIGHTHS][TILES][2];

  struct Totals {
    int dots[EIGHTHS][TILES][2];
    int mins[EIGHTHS][TILES][2];
  };

  static __device__ __forceinline__ void add_span(const Run &run, int b, int span, Totals &totals) {
    constexpr auto codes_of = U.codes;
    constexpr auto scales_of = U.scales;
    constexpr auto mins_of = U.mins;
    constexpr int ZERO = U.zero;
    constexpr int GROUPS = U.group == 16 ? 2 : 1;
    int2 x[TILES];
    EACH(t, TILES) x[t] = codes_at(run, t, b * SPANS + span);
    EACH(e, EIGHTHS) {
      const block own = block_at(run, e, b);
      int w[2];
      EACH(half, 2) w[half] = centered(codes_of(own, span, 4 * half + fragment_run()), ZERO);
      EACH(group, GROUPS) {
        int scale = 1;
        int least = EVERY_BYTE;
        const int index = span * GROUPS + group;
        if constexpr (HAS_SCALES) scale = of_group(scales_of(own, index >> 2), index);
        if constexpr (HAS_MINS)
          least = __byte_perm(mins_of(own, index >> 2), 0, index % 4 * 0x1111);
        EACH(t, TILES) {
          int dots[2] = {};
          UNROLL for (int half = group; half < 2; half += GROUPS) {
            const int quad = half ? x[t].y : x[t].x;
            multiply_int8(HAS_SCALES ? dots : totals.dots[e][t], w[half], quad);
            if (HAS_DMIN) multiply_int8(totals.mins[e][t], least, quad);
          }
          if (HAS_SCALES)
            EACH(i, 2) totals.dots[e][t][i] += dots[i] * scale;
        }
      }
    }
  }

  __device__ __forceinline__ void add_block(const Run &run, int b) {
    constexpr auto d_of = U.d;
    constexpr auto dmin_of = U.dmin;
    Totals totals = {};
    EACH(e, EIGHTHS)
      EACH(t, TILES)
        EACH(i, 2) totals.dots[e][t][i] = START;
    if (TILES == 1) {
      EACH(span, SPANS) add_span(run, b, span, totals);
    } else {
      ROLLED for (int span = 0; span < SPANS; span++) add_span(run, b, span, totals);
    }
    float dx[TILES][2];
    EACH(t, TILES)
      EACH(i, 2) {
        const int r = 8 * t + 2 * fragment_run() + i;
        const float stored = ((const float *)(run.row(r) + run.operands.padded_depth))[b];
        dx[t][i] = run.is_zero(r) ? 0 : stored;
      }
    EACH(e, EIGHTHS) {
      const float d = d_of(block_at(run, e, b));
      float dmin = 0;
      if constexpr (HAS_DMIN) dmin = (HAS_MINS ? -1.0F : 1.0F) * dmin_of(block_at(run, e, b));
      EACH(t, TILES)
        EACH(i, 2) {
          const int dot = totals.dots[e][t][i];
          float &sum = sums[e][t][i];
          sum = fmaf(START ? __int_as_float(dot) - 0x1.8p23F : (float)dot, d * dx[t][i], sum);
          if (HAS_DMIN) sum = fmaf((float)totals.mins[e][t][i], dmin * dx[t][i], sum);
        }
    }
  }

  __device__ __forceinline__ void add(const Run &run) {
    if (TILES == 1 && SPANS == 1) {
      BY_FOURS for (int b = run.first; b < run.end; b++) add_block(run, b);
    } else {
      ROLLED for (int b = run.first; b < run.end; b++) add_block(run, b);
    }
  }

  template <class Partial> __device__ __forceinline__ void store(Partial &partial) const {
    EACH(e, EIGHTHS)
      EACH(t, TILES)
        EACH(i, 2) {
          partial[8 * t + 2 * fragment_run() + i][8 * e + fragment_row()] = sums[e][t][i];
        }
  }
};

// The exact values of weights k to k + 3 of a panel's column.
template <const unpacker &U>
INLINE void decode_quad(const uint8_t *panel, int column, int k, float (&out)[4]) {
  constexpr unpacker u = U;
  const block b = {panel + k / BLOCK_WEIGHTS * PANEL_BLOCK_BYTES, (size_t)column};
  const int index = k % BLOCK_WEIGHTS;
  const int codes = centered(u.codes(b, index / 32, index % 32 / 4), u.zero);
  float step = u.d(b);
  float least = 0;
  if constexpr (u.dmin != nullptr) least = u.dmin(b);
  if constexpr (u.group != 0) {
    const int group = index / u.group;
    step *= (float)of_group(u.scales(b, group >> 2), group);
    if constexpr (u.mins != nullptr) least *= -(float)of_group(u.mins(b, group >> 2), group);
  }
  EACH(i, 4) out[i] = step * (float)(int8_t)(codes >> 8 * i) + least;
}
