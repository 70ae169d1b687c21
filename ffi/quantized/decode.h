// A panel's weights as floats, exactly, for those who look a column up.
#ifndef TRD_DECODE_H
#define TRD_DECODE_H

#include "operands.h"

INLINE void decode(const unpacker *u, const uint8_t *panel, int column, int depth, float *out) {
  const int lane = column % LANES;
  for (int k = 0; k < depth; k += 4) {
    const block b = {panel + k / block_weights(u) * panel_block_bytes(u), column - lane};
    const int index = k % block_weights(u);
    const uint32_t codes = u->codes(b, index / 32, index % 32 / 4)[lane];
    float step = u->d(b)[lane];
    if (u->scales) step *= (float)scale_of(u, b, index / u->group)[lane];
    float least = u->dmin ? u->dmin(b)[lane] : 0;
    if (u->mins) least *= -(float)min_of(u, b, index / u->group)[lane];
    for (int i = 0; i < 4; i++) {
      const float value = step * (float)((int8_t)(codes >> 8 * i) - u->zero);
      out[k + i] = u->dmin ? value + least : value;
    }
  }
}

// The same values for one block of LANES columns, whose codes are unpacked once for them all.
INLINE void decode_block(const unpacker *u, block b, size_t stride, float *out) {
  uint32_t quads[LANES][256 / 4];
  for (int span = 0; span < block_weights(u) / 32; span++) {
    UNROLL for (int quad = 0; quad < 8; quad++) {
      const vi codes = u->codes(b, span, quad);
      uint32_t lanes[LANES];
      memcpy(lanes, &codes, sizeof codes);
      KEEP_IN_MEMORY(lanes);
      UNROLL for (int lane = 0; lane < LANES; lane++) quads[lane][8 * span + quad] = lanes[lane];
    }
  }
  const int group = u->scales ? u->group : block_weights(u);
  for (int first = 0; first < block_weights(u); first += group) {
    vf steps = u->d(b);
    if (u->scales) steps *= to_float(scale_of(u, b, first / group));
    vf least = u->dmin ? u->dmin(b) : (vf){0};
    if (u->mins) least *= -to_float(min_of(u, b, first / group));
    ROLLED for (int lane = 0; lane < LANES; lane++) {
      for (int k = first; k < first + group; k += LANES) {
        const vi codes = (vi)((vu)load_u8((const uint8_t *)quads[lane] + k) << 24) >> 24;
        const vf values = steps[lane] * to_float(codes - u->zero);
        store(out + lane * stride + k, u->dmin ? values + least[lane] : values);
      }
    }
  }
}

#endif
