// The product of pb16i weights with int8 activations that have one scale, dx, for a whole row:
//
//   I    = the sum over groups of scale * (the dot product of x and code - 8), an exact integer
//   A    = fma(addend, float(the group's sum of x), A), for each group in rising order
//   sums = fma(fma(float(I), 2^exponent, A), dx, sums)
//
// A group's term fits int32 but I does not, so the terms' upper and lower halves are summed apart.
// Requires a depth of at most 2^20.
#ifndef TRD_PB16I_H
#define TRD_PB16I_H

#include "../kernels/vector_math.h"
#include "lanes.h"

enum { PB16I_ROWS = 4, GROUP = 32 };

// A row of activations is its codes, each group's sum of them as int32, and dx.
static size_t row_bytes(int depth) { return depth + (size_t)depth / GROUP * 4 + 4; }
static size_t code_bytes(int rows, int depth) { return rows * row_bytes(depth); }

static float quantize(const float *x, int depth, int row, int rows, uint8_t *codes) {
  uint8_t *out = codes + row * row_bytes(depth);
  const float largest = largest_magnitude(x, depth);
  const vi usable = splat_int(largest > 1e-30F && largest <= 0x1.fffffep127F ? -1 : 0);
  const vf inverse = 127 / splat(largest);
  for (size_t first = 0; first < (size_t)depth; first += GROUP) {
    vi sums = {0};
    for (size_t i = first; i < first + GROUP; i += LANES) {
      const vi own = round_to_int(load(x + i) * inverse) & usable;
      store_i8(out + i, own);
      sums += own;
    }
    memcpy(out + depth + first / GROUP * 4, &(int32_t){sum_lanes(sums)}, 4);
  }
  memcpy(out + row_bytes(depth) - 4, &(float){largest / 127}, 4);
  return 1;
}

typedef struct {
  vi upper;
  vi lower;
  vf addends;
} totals;

INLINE vi signed_half(block b, int offset) {
  return (vi)((vu)load_u16(field(b, offset, 2)) << 16) >> 16;
}

INLINE int64_t integer_of(const totals *t, int lane) {
  return (int64_t)t->upper[lane] * 65536 + t->lower[lane];
}

INLINE void sum_groups(block b, const uint8_t *x, int depth, int rows, totals *out) {
  const size_t block_bytes = column_bytes(TRD_FORMAT_PB16I, 256) * TRD_PANEL_COLUMNS;
  UNROLL for (int r = 0; r < rows; r++) out[r] = (totals){0};
  for (size_t k = 0; k < (size_t)depth; k += GROUP) {
    const int span = (int)(k % 256 / GROUP);
    const block own = {b.bytes + k / 256 * block_bytes, b.lane};
    vi codes[8];
    UNROLL for (int quad = 0; quad < 8; quad++) {
      codes[quad] = paired_nibbles(own, PB16I_CODES, span, quad);
    }
    const vi scale = signed_half(own, PB16I_SCALES + 2 * span);
    const vf addend = (vf)word(own, PB16I_ADDENDS + 4 * span);
    UNROLL for (int r = 0; r < rows; r++) {
      const uint8_t *row = x + r * row_bytes(depth);
      vi dot = {0};
      UNROLL for (int quad = 0; quad < 8; quad++) {
        dot = dot_quads(dot, codes[quad], splat_word(row + k + 4 * (size_t)quad));
      }
      if (QUAD_DOT == QUAD_DOT_PAIRED) dot = dot_pairs((vi){0}, dot, splat_int(0x00010001));
      const vi sum = splat_word(row + depth + k / GROUP * 4);
      const vi term = (dot - 8 * sum) * scale;
      out[r].upper += term >> 16;
      out[r].lower += term & 0xffff;
      out[r].addends = fused(addend, to_float(sum), out[r].addends);
    }
  }
}

INLINE void multiply_rows(block b, const uint8_t *x, int depth, int rows, float *sums) {
  totals all[PB16I_ROWS];
  sum_groups(b, x, depth, rows, all);
  const vf power = (vf)((vu)(signed_half(b, 0) + 127) << 23);
  for (int r = 0; r < rows; r++, sums += TRD_STRIP_COLUMNS) {
    vf whole = {0};
    for (int lane = 0; lane < LANES; lane++) whole[lane] = (float)integer_of(&all[r], lane);
    const vf dx = (vf)splat_word(x + (r + 1) * row_bytes(depth) - 4);
    store(sums, fused(fused(whole, power, all[r].addends), dx, load(sums)));
  }
}

static void multiply_panels(const trd_product *p) {
  for (size_t column = 0; column < (size_t)p->columns; column += LANES) {
    const block b = {p->panels + column / TRD_PANEL_COLUMNS * p->panel_bytes,
                     column % TRD_PANEL_COLUMNS};
    for (int row = 0; row < p->rows;) {
      const uint8_t *x = p->codes + row * row_bytes(p->depth);
      float *sums = p->sums + (size_t)row * TRD_STRIP_COLUMNS + column;
      const bool is_tall = p->rows - row >= PB16I_ROWS;
      if (is_tall) multiply_rows(b, x, p->depth, PB16I_ROWS, sums);
      if (!is_tall) multiply_rows(b, x, p->depth, 1, sums);
      row += is_tall ? PB16I_ROWS : 1;
    }
  }
}

static void integers(const uint8_t *panel, const uint8_t *codes, int depth, int64_t *out) {
  for (int first = 0; first < TRD_PANEL_COLUMNS; first += LANES) {
    totals own;
    sum_groups((block){panel, first}, codes, depth, 1, &own);
    for (int lane = 0; lane < LANES; lane++) out[first + lane] = integer_of(&own, lane);
  }
}

static int least_columns(void) { return TRD_PANEL_COLUMNS; }

const trd_format_kernels *trd_format_table(int32_t format) {
  static const trd_format_kernels TABLE = {least_columns, code_bytes, quantize, multiply_panels,
                                           .integers = integers};
  return format == TRD_FORMAT_PB16I ? &TABLE : NULL;
}

#endif
