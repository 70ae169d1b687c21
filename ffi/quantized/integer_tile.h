// sums[r, n] += the sum over k of x[r, k] * w[n, k], for quantized weights and int8 activations.
// This one loop serves every format and instruction set.
//
// Order: a block's dot product I, group scales and zero point included, is an exact int32, and so
// is M, the dot product of its mins with the groups' sums of activations. Blocks join in rising k:
//
//   sum = fma(float(I), d * dx, sum)                        every format, and then
//   sum = fma(float(M), -dmin * dx, sum)                    with mins, or
//   sum = fma(dmin, dx * float(sum of codes of x), sum)     with dmin alone
//
// So no bit depends on the number of rows, the columns asked for or the vector width.
#ifndef TRD_INTEGER_TILE_H
#define TRD_INTEGER_TILE_H

#include "operands.h"

enum { TILE_COLUMNS = TILE_VECTORS * LANES };

// Where a tile finds its weights: in the panels, or unpacked if `staged` is set.
typedef struct {
  const uint8_t *panels;
  size_t panel_bytes;
  const vi *staged;
} weights;

typedef struct {
  const unpacker *u;
  bool staged;
  int rows;
} tile_shape;

typedef vi accumulators[TILE_ROWS][TILE_VECTORS];
typedef vf float_accumulators[TILE_ROWS][TILE_VECTORS];

#define EACH_VECTOR UNROLL for (int v = 0; v < TILE_VECTORS; v++)
#define EACH_ROW UNROLL for (int r = 0; r < t.rows; r++)

INLINE size_t panel_block_bytes(const unpacker *u) {
  return (size_t)BLOCK_LAYOUTS[u->format].bytes * TRD_PANEL_COLUMNS;
}

INLINE block block_of(weights w, int v) {
  return (block){w.panels + v / PANEL_VECTORS * w.panel_bytes, (size_t)v % PANEL_VECTORS * LANES};
}

INLINE vi item(weights w, int index, int v) { return w.staged[index * TILE_VECTORS + v]; }

INLINE vi activation(tile_shape t, const uint8_t *x, int r, size_t offset) {
  return splat_word(x + r * activation_bytes(t.u) + offset);
}

// Memory is fastest in several streams at once, so one row's tiles take turns at their short
// blocks. Each has its own instructions: a load that hops among streams misleads the CPU's
// prefetcher.
INLINE int tiles_abreast(tile_shape t) {
  return t.rows == 1 && block_weights(t.u) == 32 ? TRD_STRIP_COLUMNS / TILE_COLUMNS : 1;
}

INLINE weights tile_of(weights w, int index) {
  w.panels += (size_t)index * TILE_PANELS * w.panel_bytes;
  return w;
}

// Q3_K has its scales at the end of a block and needs them first, so all of it must have arrived.
INLINE size_t prefetch_distance(tile_shape t) {
  const size_t early = t.u->format == TRD_FORMAT_Q3_K ? panel_block_bytes(t.u) : 0;
  return early + 4 * PREFETCH_BYTES / (tiles_abreast(t) * TILE_PANELS);
}

// Asks for a step's share of the bytes that its span reads. A burst would overflow the miss queue.
INLINE void prefetch_step(tile_shape t, weights w, int span, int step) {
  const unpacker *u = t.u;
  const int bytes = (int)panel_block_bytes(u) / (block_weights(u) / 32);
  const int lines = divide_up(bytes, 64);
  UNROLL for (int line = 0; line < lines; line++) {
    if (line * span_steps(u) / lines != step) continue;
    const size_t ahead = (size_t)span * bytes + (size_t)line * 64 + prefetch_distance(t);
    UNROLL for (int panel = 0; panel < TILE_PANELS; panel++) {
      __builtin_prefetch(w.panels + panel * w.panel_bytes + ahead);
    }
  }
}

// For one row, two-bit codes are cheaper to mask where they lie, and to shift once, as their sum.
INLINE bool leaves_codes_raised(tile_shape t) {
  return t.rows == 1 && QUAD_DOT == QUAD_DOT_UNSIGNED && t.u->codes == tq2_0_codes;
}

INLINE vi step_codes(tile_shape t, weights w, int v, int span, int step) {
  if (t.staged) return item(w, span * span_steps(t.u) + step, v);
  if (leaves_codes_raised(t)) return crumbs(block_of(w, v), 0, span, step, 2 * (span & 3));
  return unpack_step(t.u, block_of(w, v), span, step);
}

INLINE void add_steps(tile_shape t, weights w, const uint8_t *x, int span, int first, int count,
                      accumulators sums) {
  UNROLL for (int step = first; step < first + count; step++) {
    const int index = span * span_steps(t.u) + step;
    if (!t.staged) prefetch_step(t, w, span, step);
    vi codes[TILE_VECTORS];
    EACH_VECTOR {
      codes[v] = step_codes(t, w, v, span, step);
      KEEP_IN_REGISTER(codes[v]);
    }
    EACH_ROW {
      vi word = activation(t, x, r, 4 * (size_t)index);
      EACH_VECTOR {
        vi sum = sums[r][v];
        sum = is_split(t.u) ? dot_pairs(sum, codes[v], word) : dot_quads(sum, codes[v], word);
        KEEP_IN_REGISTER(sum);
        sums[r][v] = sum;
      }
    }
  }
}

// The most steps that share a scale and whose paired sums fit. With a zero point, that is all of a
// group or a block.
INLINE int run_steps(const unpacker *u) {
  const int steps = u->scale ? span_steps(u) * u->group / 32 : block_steps(u);
  const int largest = 2 * 127 * max_int(u->zero, u->max_code - u->zero);
  return is_paired(u) && steps * largest > INT16_MAX ? steps / 2 : steps;
}

// Whether a block is summed straight into its totals.
INLINE bool is_one_run(const unpacker *u) { return run_steps(u) == block_steps(u); }

INLINE void start_sums(tile_shape t, const uint8_t *x, bool may_cancel, int group,
                       accumulators sums) {
  const size_t offset = sums_offset(t.u) + 4 * (size_t)group;
  EACH_ROW {
    const vi start =
        may_cancel && starts_at_zero_point(t.u) ? activation(t, x, r, offset) : (vi){0};
    EACH_VECTOR sums[r][v] = start;
  }
}

// Beside the sums of a group, a taller tile has no registers left for those of the block.
INLINE bool totals_in_memory(tile_shape t) {
  return t.u->scale && t.rows > TILE_ROWS / 2 && !(t.staged && has_second_sums(t.u));
}

// Whether the float sums stay in registers from block to block.
INLINE bool holds_sums(tile_shape t) { return t.staged && has_second_sums(t.u) && !t.u->scale; }

// Adds the scaled dot products of 32 weights to `totals`.
INLINE void add_span(tile_shape t, weights w, const uint8_t *x, int span, accumulators totals) {
  const unpacker *u = t.u;
  if (is_one_run(u) && !leaves_codes_raised(t)) {
    add_steps(t, w, x, span, 0, span_steps(u), totals);
    return;
  }
  const int steps = min_int(run_steps(u), span_steps(u));
  UNROLL for (int first = 0; first < span_steps(u); first += steps) {
    const int groups = u->scale ? 32 / u->group : 0;
    const int group = span * groups + first * groups / span_steps(u);
    accumulators run;
    start_sums(t, x, u->scale, group, run);
    add_steps(t, w, x, span, first, steps, run);
    EACH_VECTOR {
      vi scale = splat_int(0x00010001);
      if (u->scale) {
        scale =
            t.staged ? item(w, block_steps(u) + group, v) : unpack_scale(u, block_of(w, v), group);
      }
      EACH_ROW {
        if (is_paired(u)) {
          totals[r][v] = dot_pairs(totals[r][v], run[r][v], scale);
        } else {
          totals[r][v] += leaves_codes_raised(t) ? run[r][v] >> 2 * (span & 3) : run[r][v] * scale;
        }
      }
    }
    if (totals_in_memory(t)) KEEP_IN_MEMORY(totals);
  }
}

INLINE float *sums_at(float *sums, int r, int v) {
  return sums + (size_t)r * TRD_STRIP_COLUMNS + (size_t)v * LANES;
}

INLINE vf add_mins(const unpacker *u, vf sum, vi mins, vf dmin, vf dx, const uint8_t *x_sums) {
  if (u->min) return fused(to_float(mins), -dmin * dx, sum);
  return u->dmin ? fused(dmin, (vf)splat_word(x_sums), sum) : sum;
}

// Adds one block's I and M to column vector `v` of `held` or of `sums`.
INLINE void join_block(tile_shape t, weights w, const uint8_t *x, int v, accumulators totals,
                       float_accumulators held, float *restrict sums) {
  const unpacker *u = t.u;
  vi corrections[TILE_ROWS] = {0};
  UNROLL for (int pair = 0; pair < correction_count(u); pair++) {
    vi factors = t.staged ? item(w, first_correction_item(u) + pair, v)
                          : unpack_correction(u, block_of(w, v), pair);
    EACH_ROW {
      vi x_sums = activation(t, x, r, sums_offset(u) + 4 * (size_t)pair);
      corrections[r] = dot_pairs(corrections[r], factors, x_sums);
    }
  }
  vf d = t.staged ? (vf)item(w, d_item(u), v) : u->d(block_of(w, v));
  vf dmin = {0};
  if (u->dmin) dmin = t.staged ? (vf)item(w, d_item(u) + 1, v) : u->dmin(block_of(w, v));
  EACH_ROW {
    vf dx = (vf)activation(t, x, r, scale_offset(u));
    vi total = totals[r][v] - corrections[r] * zero_point(u);
    if (is_paired(u) && is_one_run(u)) total = dot_pairs((vi){0}, total, splat_int(0x00010001));
    vf sum = fused(to_float(total), d * dx, holds_sums(t) ? held[r][v] : load(sums_at(sums, r, v)));
    sum = add_mins(u, sum, corrections[r], dmin, dx, x + r * activation_bytes(u) + sums_offset(u));
    if (holds_sums(t)) {
      held[r][v] = sum;
    } else {
      store(sums_at(sums, r, v), sum);
    }
  }
}

INLINE void add_block(tile_shape t, weights w, const uint8_t *x, float_accumulators held,
                      float *restrict sums) {
  const unpacker *u = t.u;
  accumulators totals;
  start_sums(t, x, !u->scale, 0, totals);
  if (totals_in_memory(t)) KEEP_IN_MEMORY(totals);
  if (t.rows == 1 && u->codes == tq2_0_codes && !leaves_codes_raised(t)) {
    // Four spans share their words, and in this order each word is loaded once.
    UNROLL for (int first = 0; first < block_weights(u) / 32; first += 4) {
      UNROLL for (int i = 0; i < 32; i++) add_steps(t, w, x, first + i % 4, i / 4, 1, totals);
    }
  } else if (t.rows == 1) {
    // One row leaves little to hide the unpacking behind, so its shifts are made constants.
    UNROLL for (int span = 0; span < block_weights(u) / 32; span++) add_span(t, w, x, span, totals);
  } else {
    ROLLED for (int span = 0; span < block_weights(u) / 32; span++) add_span(t, w, x, span, totals);
  }
  EACH_VECTOR join_block(t, w, x, v, totals, held, sums);
}

// Runs `blocks` blocks through as many of `tiles` tiles as go abreast.
INLINE void run_abreast(tile_shape t, weights w, const uint8_t *x, int blocks, int tiles,
                        float *restrict sums) {
  const unpacker *u = t.u;
  float_accumulators held;
  if (holds_sums(t)) EACH_ROW EACH_VECTOR held[r][v] = load(sums_at(sums, r, v));
  for (int b = 0; b < blocks; b++) {
    UNROLL for (int i = 0; i < tiles_abreast(t); i++) {
      if (i == 0 || i < tiles)
        add_block(t, tile_of(w, i), x, held, sums + (size_t)i * TILE_COLUMNS);
    }
    x += t.rows * activation_bytes(u);
    if (t.staged) {
      w.staged += (size_t)item_count(u) * TILE_VECTORS;
    } else {
      w.panels += panel_block_bytes(u);
    }
  }
  if (holds_sums(t)) EACH_ROW EACH_VECTOR store(sums_at(sums, r, v), held[r][v]);
}

INLINE void run_tiles(tile_shape t, weights w, const uint8_t *x, int blocks, int tiles,
                      float *restrict sums) {
  ROLLED for (int i = 0; i < tiles; i += tiles_abreast(t)) {
    run_abreast(t, tile_of(w, i), x, blocks, tiles - i, sums + (size_t)i * TILE_COLUMNS);
  }
}

INLINE void stage_blocks(const unpacker *u, weights w, int blocks, vi *out) {
  for (int b = 0; b < blocks; b++, w.panels += panel_block_bytes(u)) {
    for (int span = 0; span < block_weights(u) / 32; span++) {
      UNROLL for (int step = 0; step < span_steps(u); step++) {
        EACH_VECTOR *out++ = unpack_step(u, block_of(w, v), span, step);
      }
    }
    for (int group = 0; group < group_count(u); group++) {
      EACH_VECTOR *out++ = unpack_scale(u, block_of(w, v), group);
    }
    for (int pair = 0; pair < correction_count(u); pair++) {
      EACH_VECTOR *out++ = unpack_correction(u, block_of(w, v), pair);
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
                p->codes + tile_offset(u, p->rows, row, first, blocks), blocks, 1,
                p->sums + (size_t)row * TRD_STRIP_COLUMNS + column);
    }
    w.panels += TILE_PANELS * w.panel_bytes;
  }
}

INLINE void multiply(const unpacker *u, const trd_product *p) {
  const int total = divide_up(p->depth, block_weights(u));
  // A single tile's chunks are contiguous, so it can take them all at once.
  const int chunk = p->rows <= TILE_ROWS ? total : chunk_blocks(u);
  const int staged_rows = p->rows < STAGE_ROWS ? 0 : p->rows - p->rows % staged_tile_rows(u);
  const int tiles = (int)TILE_COLUMNS == TRD_STRIP_COLUMNS ? 1 : p->columns / TILE_COLUMNS;
  for (int first = 0; first < total; first += chunk) {
    const int blocks = min_int(chunk, total - first);
    const weights w = {p->panels + first * panel_block_bytes(u), p->panel_bytes, p->scratch};
    if (staged_rows) multiply_staged(u, p, w, first, blocks, staged_rows);
    for (int row = staged_rows; row < p->rows; row += TILE_ROWS) {
      const uint8_t *x = p->codes + tile_offset(u, p->rows, row, first, blocks);
      float *sums = p->sums + (size_t)row * TRD_STRIP_COLUMNS;
#ifdef __clang__
      // In a loop, clang would unroll a tile before knowing its height: a build ten times as long.
      _Static_assert(TILE_ROWS == 4, "each height has a line");
      const int height = min_int(TILE_ROWS, p->rows - row);
      if (height == 1) run_tiles((tile_shape){u, false, 1}, w, x, blocks, tiles, sums);
      if (height == 2) run_tiles((tile_shape){u, false, 2}, w, x, blocks, tiles, sums);
      if (height == 3) run_tiles((tile_shape){u, false, 3}, w, x, blocks, tiles, sums);
      if (height == 4) run_tiles((tile_shape){u, false, 4}, w, x, blocks, tiles, sums);
#else
      // Given those lines, gcc spills more registers.
      UNROLL for (int height = 1; height <= TILE_ROWS; height++) {
        if (height != min_int(TILE_ROWS, p->rows - row)) continue;
        run_tiles((tile_shape){u, false, height}, w, x, blocks, tiles, sums);
      }
#endif
    }
  }
}

INLINE void decode(const unpacker *u, const uint8_t *panel, int column, int depth, float *out) {
  const int lane = column % LANES;
  for (int k = 0; k < depth; k += 4) {
    const block b = {panel + k / block_weights(u) * panel_block_bytes(u), column - lane};
    const int index = k % block_weights(u);
    const uint32_t codes = u->codes(b, index / 32, index % 32 / 4)[lane];
    float step = u->d(b)[lane];
    if (u->scale) step *= (float)u->scale(b, index / u->group)[lane];
    float least = u->dmin ? u->dmin(b)[lane] : 0;
    if (u->min) least *= -(float)u->min(b, index / u->group)[lane];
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
  const int group = u->scale ? u->group : block_weights(u);
  for (int first = 0; first < block_weights(u); first += group) {
    vf steps = u->d(b);
    if (u->scale) steps *= to_float(u->scale(b, first / group));
    vf least = u->dmin ? u->dmin(b) : (vf){0};
    if (u->min) least *= -to_float(u->min(b, first / group));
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
