// Covers a product with integer tiles: a chunk of the depth at a time, whose weights are first
// staged if there are rows enough to repay it.
#ifndef TRD_INTEGER_PRODUCT_H
#define TRD_INTEGER_PRODUCT_H

#include "integer_tile.h"

INLINE void stage_blocks(const unpacker *u, weights w, int blocks, vi *out) {
  const tile_shape t = {u, true, staged_tile_rows(u)};
  for (int b = 0; b < blocks; b++, w.panels += panel_block_bytes(u)) {
    for (int span = 0; span < block_weights(u) / 32; span++) {
      UNROLL for (int step = 0; step < span_steps(u); step++) {
        EACH_VECTOR *out++ = unpack_step(u, block_of(w, v), span, step);
      }
    }
    UNROLL for (int group = 0; group < group_count(u); group++) {
      EACH_VECTOR *out++ = unpack_scale(u, u->scales(block_of(w, v), group >> 2), group);
    }
    UNROLL for (int pair = 0; pair < min_pairs(u); pair++) {
      EACH_VECTOR *out++ = unpack_mins(u, block_of(w, v), pair);
    }
    EACH_VECTOR *out++ = (vi)u->d(block_of(w, v));
    if (u->dmin) EACH_VECTOR *out++ = (vi)u->dmin(block_of(w, v));
  }
}

// Spreads the fetch of the next chunk of these panels over the tiles of this one.
INLINE void prefetch_chunk(const unpacker *u, weights w, int row, int rows) {
  const int lines = divide_up(chunk_blocks(u) * (int)panel_block_bytes(u), 64);
  const int share = divide_up(lines, rows / staged_tile_rows(u));
  const int first = row / staged_tile_rows(u) * share;
  UNROLL for (int panel = 0; panel < TILE_PANELS; panel++) {
    const uint8_t *next = w.panels + panel * w.panel_bytes + (size_t)lines * 64;
    for (int line = first; line < min_int(first + share, lines); line++) {
      __builtin_prefetch(next + (size_t)line * 64, 0, 2);
    }
  }
}

// Multiplies the first `rows` rows, whole tiles of them, by `blocks` blocks from block `first` on.
INLINE void multiply_staged(const unpacker *u, const trd_product *p, weights w, int first,
                            int blocks, int rows) {
  for (int column = 0; column < p->columns; column += TILE_COLUMNS) {
    stage_blocks(u, w, blocks, p->scratch);
    for (int row = 0; row < rows; row += staged_tile_rows(u)) {
      prefetch_chunk(u, w, row, rows);
      run_tiles((tile_shape){u, true, staged_tile_rows(u)}, w,
                p->codes + tile_offset(u, p->rows, row, first, blocks), blocks, TILE_COLUMNS,
                p->sums + (size_t)row * TRD_STRIP_COLUMNS + column);
    }
    w.panels += TILE_PANELS * w.panel_bytes;
  }
}

INLINE void multiply(const unpacker *u, const trd_product *p) {
  const int total = divide_up(p->depth, block_weights(u));
  // A single tile's chunks are contiguous, so it can take them all at once.
  const int chunk = p->rows <= TILE_ROWS ? total : chunk_blocks(u);
  const int staged_rows =
      p->rows < least_staged_rows(u) ? 0 : p->rows - p->rows % staged_tile_rows(u);
  for (int first = 0; first < total; first += chunk) {
    const int blocks = min_int(chunk, total - first);
    const weights w = {p->panels + first * panel_block_bytes(u), p->panel_bytes, p->scratch, 0};
    if (staged_rows) multiply_staged(u, p, w, first, blocks, staged_rows);
    for (int row = staged_rows; row < p->rows; row += TILE_ROWS) {
      const uint8_t *x = p->codes + tile_offset(u, p->rows, row, first, blocks);
      float *sums = p->sums + (size_t)row * TRD_STRIP_COLUMNS;
#ifdef __clang__
      // In a loop, clang would unroll a tile before knowing its height: a build ten times as long.
      _Static_assert(TILE_ROWS == 4, "each height has a line");
      const int height = min_int(TILE_ROWS, p->rows - row);
      if (height == 1) run_tiles((tile_shape){u, false, 1}, w, x, blocks, p->columns, sums);
      if (height == 2) run_tiles((tile_shape){u, false, 2}, w, x, blocks, p->columns, sums);
      if (height == 3) run_tiles((tile_shape){u, false, 3}, w, x, blocks, p->columns, sums);
      if (height == 4) run_tiles((tile_shape){u, false, 4}, w, x, blocks, p->columns, sums);
#else
      // Given those lines, gcc spills more registers.
      UNROLL for (int height = 1; height <= TILE_ROWS; height++) {
        if (height != min_int(TILE_ROWS, p->rows - row)) continue;
        run_tiles((tile_shape){u, false, height}, w, x, blocks, p->columns, sums);
      }
#endif
    }
  }
}

#endif
