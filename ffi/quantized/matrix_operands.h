// The two operands of the matrix tile. Weights are staged as bytes, times their group's scale and
// without their zero point, so that the matrix unit sums a whole block at once. Where a byte is too
// small there are two planes, and the weight is low + (high << plane_shift).
#ifndef TRD_MATRIX_OPERANDS_H
#define TRD_MATRIX_OPERANDS_H

#include "amx.h"
#include "integer_tile.h"

typedef int8_t vb __attribute__((vector_size(sizeof(vi))));

INLINE int plane_count(const unpacker *u) {
  return u->scales && u->format != TRD_FORMAT_Q2_K ? 2 : 1;
}

// Beside mins, codes and scales are small and unsigned. Three bits of a scale times a code fit a
// byte, so it is enough to split the scale.
INLINE int plane_shift(const unpacker *u) { return u->mins ? 3 : 8; }
INLINE bool is_signed_plane(const unpacker *u, int plane) {
  return !u->mins && plane == plane_count(u) - 1;
}

// Each register of sums takes one plane of one panel.
INLINE int matrix_panels(const unpacker *u) { return MATRIX_SUMS / plane_count(u); }

// A step is one product for each register of sums.
INLINE int step_depth(const unpacker *u) { return min_int(64, block_weights(u)); }
INLINE int matrix_steps(const unpacker *u) { return block_weights(u) / step_depth(u); }

// ---- Weights ----

// A staged block is a register for each step and register of sums, and then each panel's factors:
// its mins in pairs, d and dmin.
INLINE int factor_count(const unpacker *u) { return min_pairs(u) + (u->dmin ? 2 : 1); }
INLINE size_t register_at(const unpacker *u, int step, int sums) {
  return (size_t)(step * MATRIX_SUMS + sums) * step_depth(u) / 4;
}
INLINE size_t factors_at(const unpacker *u, int panel) {
  return register_at(u, matrix_steps(u), 0) + (size_t)panel * factor_count(u);
}
INLINE size_t staged_vectors(const unpacker *u) { return factors_at(u, matrix_panels(u)); }

// How many blocks are staged at a time. More would only crowd L1.
INLINE int matrix_chunk_blocks(const unpacker *u) { return divide_up(128, block_weights(u)); }

INLINE vh times(vh values, vi factor) {
  return values * (vh)(((vu)factor & 0xffff) | (vu)factor << 16);
}

INLINE void stage_quad(const unpacker *u, block b, int panel, int span, int quad, vi *out) {
  const vi codes = (vi)((vb)u->codes(b, span, quad) - (int8_t)u->zero);
  out += register_at(u, span / 2, panel * plane_count(u));
  out += span % 2 * 8 + quad;
  if (!u->scales) {
    *out = codes;
    return;
  }
  const vi scale = scale_of(u, b, span * (32 / u->group) + 4 * quad / u->group);
  if (u->mins) {
    out[0] = (vi)times((vh)codes, plane_count(u) == 1 ? scale : scale & 7);
    if (plane_count(u) == 2) out[MATRIX_ROWS] = (vi)times((vh)codes, scale >> 3);
    return;
  }
  const vh even = times((vh)((vs)((vh)codes << 8) >> 8), scale);
  const vh odd = times((vh)((vs)codes >> 8), scale);
  out[0] = (vi)((even & 0xff) | odd << 8);
  out[MATRIX_ROWS] = (vi)(even >> 8 | (odd & 0xff00));
}

INLINE void stage_matrix_block(const unpacker *u, weights w, vi *restrict out) {
  ROLLED for (int panel = 0; panel < matrix_panels(u); panel++) {
    const block b = block_of(w, panel);
    UNROLL for (int span = 0; span < block_weights(u) / 32; span++) {
      UNROLL for (int quad = 0; quad < 8; quad++) stage_quad(u, b, panel, span, quad, out);
    }
    vi *factors = out + factors_at(u, panel);
    UNROLL for (int pair = 0; pair < min_pairs(u); pair++) { *factors++ = unpack_mins(u, b, pair); }
    *factors++ = (vi)u->d(b);
    if (u->dmin) *factors = (vi)u->dmin(b);
  }
}

// ---- Activations ----

// A band is 16 rows. One block of it is a register for each step, and then each row's tail: its
// scale and sums as operands.h has them. They lie by chunk, band and block.
INLINE size_t codes_at(const unpacker *u, int step, int row) {
  return (size_t)(step * MATRIX_ROWS + row) * step_depth(u);
}
INLINE size_t tail_bytes(const unpacker *u) { return activation_bytes(u) - scale_offset(u); }
INLINE size_t tail_at(const unpacker *u, int row) {
  return codes_at(u, matrix_steps(u), 0) + row * tail_bytes(u);
}
INLINE size_t band_block_bytes(const unpacker *u) { return tail_at(u, MATRIX_ROWS); }

// The last band's missing rows have room. They are multiplied, whatever they hold, and ignored.
INLINE size_t matrix_code_bytes(const unpacker *u, int rows, int blocks) {
  return (size_t)divide_up(rows, MATRIX_ROWS) * blocks * band_block_bytes(u);
}

INLINE void place_in_band(const unpacker *u, const uint8_t *quantized, int row, uint8_t *band) {
  UNROLL for (int step = 0; step < matrix_steps(u); step++) {
    memcpy(band + codes_at(u, step, row), quantized + (size_t)step * step_depth(u), step_depth(u));
  }
  memcpy(band + tail_at(u, row), quantized + scale_offset(u), tail_bytes(u));
}

INLINE float quantize_matrix_row(const unpacker *u, const float *x, int depth, int row, int rows,
                                 uint8_t *codes) {
  const float factor = row_factor(u, x, depth);
  const int blocks = divide_up(depth, block_weights(u));
  for (int first = 0; first < blocks; first += matrix_chunk_blocks(u)) {
    const int count = min_int(matrix_chunk_blocks(u), blocks - first);
    uint8_t *band = codes + matrix_code_bytes(u, rows, first) +
                    matrix_code_bytes(u, row - row % MATRIX_ROWS, count);
    for (int b = first; b < first + count; b++, band += band_block_bytes(u)) {
      _Alignas(64) uint8_t quantized[MOST_ACTIVATION_BYTES];
      quantize_block_of_row(u, x, depth, b, factor, quantized);
      place_in_band(u, quantized, row % MATRIX_ROWS, band);
    }
  }
  return factor;
}

#endif
