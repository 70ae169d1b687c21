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

enum {
  TILE_COLUMNS = TILE_VECTORS * LANES,
  // One row has registers to spare. With AVX2 this is two panels.
  ROW_VECTORS = 4,
  ROW_COLUMNS = ROW_VECTORS * LANES,
};

// Where a tile finds its weights: in the panels, or unpacked if `staged` is set.
typedef struct {
  const uint8_t *panels;
  size_t panel_bytes;
  const vi *staged;
  // From `panels` to the first of the streams that the tile prefetches.
  ptrdiff_t to_streams;
} weights;

typedef struct {
  const unpacker *u;
  bool staged;
  int rows;
} tile_shape;

typedef vi accumulators[TILE_ROWS][ROW_VECTORS];
typedef vi scale_quads[256 / 16 / 4][ROW_VECTORS];
typedef vf float_accumulators[TILE_ROWS][ROW_VECTORS];

INLINE int tile_vectors(tile_shape t) { return t.rows == 1 ? ROW_VECTORS : TILE_VECTORS; }
INLINE int tile_panels(tile_shape t) { return tile_vectors(t) / PANEL_VECTORS; }
INLINE int tile_columns(tile_shape t) { return tile_vectors(t) * LANES; }

#define EACH_VECTOR UNROLL for (int v = 0; v < tile_vectors(t); v++)
#define EACH_ROW UNROLL for (int r = 0; r < t.rows; r++)

INLINE block block_of(weights w, int v) {
  return (block){w.panels + v / PANEL_VECTORS * w.panel_bytes, (size_t)v % PANEL_VECTORS * LANES};
}

INLINE vi item(weights w, int index, int v) { return w.staged[index * TILE_VECTORS + v]; }

INLINE vi activation(tile_shape t, const uint8_t *x, int r, size_t offset) {
  return splat_word(x + r * activation_bytes(t.u) + offset);
}

// Memory is fastest in several streams at once, so one row's tiles take turns at their blocks.
INLINE int tiles_abreast(tile_shape t) { return t.rows == 1 ? TRD_STRIP_COLUMNS / ROW_COLUMNS : 1; }

// A long block's turn would leave the other tiles' streams idle. So each tile prefetches a part of
// every tile's block, in place of the whole of its own.
INLINE int tiles_sharing(tile_shape t) { return block_weights(t.u) > 32 ? tiles_abreast(t) : 1; }

INLINE weights tile_of(tile_shape t, weights w, int index) {
  const ptrdiff_t offset = (ptrdiff_t)index * tile_panels(t) * (ptrdiff_t)w.panel_bytes;
  const ptrdiff_t part = (ptrdiff_t)panel_block_bytes(t.u) / tiles_sharing(t);
  w.panels += offset;
  w.to_streams = tiles_sharing(t) > 1 ? index * part - offset : 0;
  return w;
}

// A tile reads its whole block in a turn that fetches only its share, so the rest is asked for
// earlier. Q3_K has its scales at the end of a block and needs them first, so all of it is.
INLINE size_t prefetch_distance(tile_shape t) {
  const size_t bytes = panel_block_bytes(t.u);
  const size_t early = bytes - (t.u->format == TRD_FORMAT_Q3_K ? 0 : bytes / tiles_sharing(t));
  return early + 4 * PREFETCH_BYTES / (tiles_abreast(t) * tile_panels(t));
}

// Asks for one turn's share of the bytes that `spans` spans read, from span `first` on. A burst
// would overflow the miss queue, and any order but a rising one would mislead the CPU's prefetcher.
INLINE void prefetch_turn(tile_shape t, weights w, int first, int spans, int turn) {
  const unpacker *u = t.u;
  const int bytes = (int)panel_block_bytes(u) / (block_weights(u) / 32) / tiles_sharing(t);
  const int lines = divide_up(spans * bytes, 64);
  UNROLL for (int line = 0; line < lines; line++) {
    if (line * spans * span_steps(u) / lines != turn) continue;
    const size_t ahead = (size_t)first * bytes + (size_t)line * 64 + prefetch_distance(t);
    UNROLL for (int panel = 0; panel < tiles_sharing(t) * tile_panels(t); panel++) {
      __builtin_prefetch(w.panels + w.to_streams + panel * w.panel_bytes + ahead);
    }
  }
}

// For one row, the two-bit codes of odd spans are masked where they lie in a nibble, at four times
// their value, and shifted once, as their sum.
INLINE bool raises_codes(tile_shape t) { return t.rows == 1 && t.u->codes == tq2_0_codes; }

INLINE vi step_codes(tile_shape t, weights w, int v, int span, int step) {
  if (t.staged) return item(w, span * span_steps(t.u) + step, v);
  if (raises_codes(t)) return crumbs(block_of(w, v), 0, span, step, span % 2 * 2);
  return unpack_step(t.u, block_of(w, v), span, step);
}

// `nibbles` has quads 0 and 4 in one word, 1 and 5 in the next, and so on. Taken in that order,
// each word is soon done with and memory is read at an even pace.
INLINE int step_in_turn(tile_shape t, int turn) {
  const int format = t.u->format;
  const bool has_nibbles =
      block_weights(t.u) == 32 ? format != TRD_FORMAT_Q8_0 : format == TRD_FORMAT_IQ4_XS;
  if (t.staged || !has_nibbles) return turn;
  const int steps = span_steps(t.u) / 8;
  const int quad = turn / steps;
  return (quad / 2 + quad % 2 * 4) * steps + turn % steps;
}

INLINE vi add_sums(const unpacker *u, vi a, vi b) {
  return is_paired(u) ? (vi)((vh)a + (vh)b) : a + b;
}

INLINE vi dot(const unpacker *u, vi sum, vi codes, vi word) {
  return is_split(u) ? dot_pairs(sum, codes, word) : dot_quads(sum, codes, word);
}

// Without VNNI a dot product is a multiplication and an addition. A Zen 3 keeps its multipliers
// busier when a row's multiplications all come first, which takes a register for each.
INLINE bool multiplies_first(tile_shape t) {
  return QUAD_DOT == QUAD_DOT_PAIRED && !HAS_32_REGISTERS && t.rows > 2;
}

INLINE void add_step(tile_shape t, const vi *codes, vi word, vi *sums) {
  vi products[ROW_VECTORS] = {0};
  if (multiplies_first(t)) {
    EACH_VECTOR {
      products[v] = dot(t.u, (vi){0}, codes[v], word);
      KEEP_IN_REGISTER(products[v]);
    }
  }
  EACH_VECTOR {
    vi sum = multiplies_first(t) ? add_sums(t.u, sums[v], products[v])
                                 : dot(t.u, sums[v], codes[v], word);
    KEEP_IN_REGISTER(sum);
    sums[v] = sum;
  }
}

INLINE void add_steps(tile_shape t, weights w, const uint8_t *x, int span, int first, int count,
                      accumulators sums) {
  UNROLL for (int turn = first; turn < first + count; turn++) {
    const int step = step_in_turn(t, turn);
    const int index = span * span_steps(t.u) + step;
    if (!t.staged && !raises_codes(t)) prefetch_turn(t, w, span, 1, turn);
    vi codes[ROW_VECTORS];
    EACH_VECTOR {
      codes[v] = step_codes(t, w, v, span, step);
      if (t.rows > 1) KEEP_IN_REGISTER(codes[v]);
    }
    EACH_ROW add_step(t, codes, activation(t, x, r, 4 * (size_t)index), sums[r]);
  }
}

// The most steps that share a scale and whose paired sums fit. With a zero point, that is all of a
// group or a block.
INLINE int run_steps(const unpacker *u) {
  const int steps = u->scales ? span_steps(u) * u->group / 32 : block_steps(u);
  const int largest = 2 * 127 * max_int(u->zero, u->max_code - u->zero);
  return is_paired(u) && steps * largest > INT16_MAX ? steps / 2 : steps;
}

// Whether a block is summed straight into its totals.
INLINE bool is_one_run(const unpacker *u) { return run_steps(u) == block_steps(u); }

INLINE void start_sums(tile_shape t, const uint8_t *x, bool may_cancel, int group,
                       accumulators sums) {
  const size_t offset = sums_offset(t.u) + 4 * (size_t)group;
  EACH_ROW {
    const vi start = may_cancel && zero_point(t.u) ? activation(t, x, r, offset) : (vi){0};
    EACH_VECTOR sums[r][v] = start;
  }
}

// Beside the sums of a group, a taller tile has no registers left for those of the block.
INLINE bool totals_in_memory(tile_shape t) {
  return t.u->scales && t.rows > TILE_ROWS / 2 && !(t.staged && has_second_sums(t.u));
}

// Whether the float sums stay in registers from block to block.
INLINE bool holds_sums(tile_shape t) { return t.staged && has_second_sums(t.u) && !t.u->scales; }

// Adds the scaled dot products of 32 weights to `totals`.
INLINE void add_span(tile_shape t, weights w, const uint8_t *x, int span, scale_quads scales,
                     accumulators totals) {
  const unpacker *u = t.u;
  if (is_one_run(u)) {
    add_steps(t, w, x, span, 0, span_steps(u), totals);
    return;
  }
  const int steps = min_int(run_steps(u), span_steps(u));
  UNROLL for (int first = 0; first < span_steps(u); first += steps) {
    const int groups = u->scales ? 32 / u->group : 0;
    const int group = span * groups + first * groups / span_steps(u);
    accumulators run;
    start_sums(t, x, u->scales, group, run);
    add_steps(t, w, x, span, first, steps, run);
    EACH_VECTOR {
      vi scale = splat_int(0x00010001);
      if (u->scales) {
        scale = t.staged ? item(w, block_steps(u) + group, v)
                         : unpack_scale(u, scales[group >> 2][v], group);
      }
      EACH_ROW {
        vi total = totals[r][v];
        if (is_paired(u)) {
          total = dot_pairs(total, run[r][v], scale);
        } else {
          total += run[r][v] * scale;
        }
        if (!totals_in_memory(t)) KEEP_IN_REGISTER(total);
        totals[r][v] = total;
      }
    }
    if (totals_in_memory(t)) KEEP_IN_MEMORY(totals);
  }
}

// Four words, each of which holds a step of four spans. More would overflow a paired sum.
INLINE void add_crumbs(tile_shape t, weights w, const uint8_t *x, int span, int step,
                       accumulators totals) {
  accumulators raised = {0};
  UNROLL for (int i = 0; i < 16; i++) {
    prefetch_turn(t, w, span, 4, 4 * step + i);
    add_steps(t, w, x, span + i % 4, step + i / 4, 1, i % 2 ? raised : totals);
  }
  EACH_VECTOR {
    const vi lowered = is_paired(t.u) ? (vi)((vs)raised[0][v] >> 2) : raised[0][v] >> 2;
    totals[0][v] = add_sums(t.u, totals[0][v], lowered);
  }
}

INLINE float *sums_at(float *sums, int r, int v) {
  return sums + (size_t)r * TRD_STRIP_COLUMNS + (size_t)v * LANES;
}

INLINE vf add_mins(const unpacker *u, vf sum, vi mins, vf dmin, vf dx, const uint8_t *x_sums) {
  if (u->mins) return fused(to_float(mins), -dmin * dx, sum);
  return u->dmin ? fused(dmin, (vf)splat_word(x_sums), sum) : sum;
}

// Adds one block's I and M to column vector `v` of `held` or of `sums`.
INLINE void join_block(tile_shape t, weights w, const uint8_t *x, int v, accumulators totals,
                       float_accumulators held, float *restrict sums) {
  const unpacker *u = t.u;
  vi mins[TILE_ROWS] = {0};
  UNROLL for (int pair = 0; pair < min_pairs(u); pair++) {
    vi factors =
        t.staged ? item(w, first_min_item(u) + pair, v) : unpack_mins(u, block_of(w, v), pair);
    EACH_ROW {
      vi x_sums = activation(t, x, r, sums_offset(u) + 4 * (size_t)pair);
      mins[r] = dot_pairs(mins[r], factors, x_sums);
    }
  }
  vf d = t.staged ? (vf)item(w, d_item(u), v) : u->d(block_of(w, v));
  vf dmin = {0};
  if (u->dmin) dmin = t.staged ? (vf)item(w, d_item(u) + 1, v) : u->dmin(block_of(w, v));
  EACH_ROW {
    vf dx = (vf)activation(t, x, r, scale_offset(u));
    vi total = totals[r][v];
    if (is_paired(u) && is_one_run(u)) total = dot_pairs((vi){0}, total, splat_int(0x00010001));
    vf sum = fused(to_float(total), d * dx, holds_sums(t) ? held[r][v] : load(sums_at(sums, r, v)));
    sum = add_mins(u, sum, mins[r], dmin, dx, x + r * activation_bytes(u) + sums_offset(u));
    if (holds_sums(t)) {
      held[r][v] = sum;
    } else {
      store(sums_at(sums, r, v), sum);
    }
  }
}

// Unrolling makes shifts constants, which matters most for one row. But with 16 registers, a whole
// block spills the words that its spans share, and outgrows the cache of decoded instructions.
INLINE int unrolled_spans(tile_shape t) {
  if (HAS_32_REGISTERS) return t.rows == 1 ? block_weights(t.u) / 32 : 1;
  return !t.staged && t.u->format == TRD_FORMAT_Q6_K ? 2 : 1;
}

INLINE void add_block(tile_shape t, weights w, const uint8_t *x, float_accumulators held,
                      float *restrict sums) {
  const unpacker *u = t.u;
  accumulators totals;
  start_sums(t, x, !u->scales, 0, totals);
  if (totals_in_memory(t)) KEEP_IN_MEMORY(totals);
  if (raises_codes(t)) {
    UNROLL for (int part = 0; part < block_weights(u) / 64; part++) {
      add_crumbs(t, w, x, part / 2 * 4, part % 2 * 4, totals);
    }
  } else {
    scale_quads scales;
    UNROLL for (int quad = 0; quad < group_count(u) / 4; quad++) {
      if (!t.staged) EACH_VECTOR scales[quad][v] = u->scales(block_of(w, v), quad);
    }
    const int unrolled = unrolled_spans(t);
    ROLLED for (int turn = 0; turn < block_weights(u) / 32 / unrolled; turn++) {
      // Otherwise gcc copies the words that spans share to the stack.
      if (tiles_sharing(t) > 1) KEEP_IN_MEMORY(x);
      UNROLL for (int i = 0; i < unrolled; i++) {
        add_span(t, w, x, turn * unrolled + i, scales, totals);
      }
    }
  }
  EACH_VECTOR join_block(t, w, x, v, totals, held, sums);
}

// Adds a block to as many of `tiles` tiles as go abreast. With short blocks each has its own
// instructions, since a load that hops among streams misleads the CPU's prefetcher. Long ones would
// outgrow the cache of decoded instructions.
INLINE void add_blocks(tile_shape t, weights w, const uint8_t *x, int tiles,
                       float_accumulators held, float *restrict sums) {
  if (tiles_sharing(t) > 1) {
    ROLLED for (int i = 0; i < tiles; i++) {
      KEEP_IN_MEMORY(x);
      add_block(t, tile_of(t, w, i), x, held, sums + (size_t)i * tile_columns(t));
    }
    return;
  }
  UNROLL for (int i = 0; i < tiles_abreast(t); i++) {
    if (i > 0 && i >= tiles) continue;
    add_block(t, tile_of(t, w, i), x, held, sums + (size_t)i * tile_columns(t));
  }
}

INLINE void run_abreast(tile_shape t, weights w, const uint8_t *x, int blocks, int tiles,
                        float *restrict sums) {
  const unpacker *u = t.u;
  float_accumulators held;
  if (holds_sums(t)) EACH_ROW EACH_VECTOR held[r][v] = load(sums_at(sums, r, v));
  for (int b = 0; b < blocks; b++) {
    add_blocks(t, w, x, tiles, held, sums);
    x += t.rows * activation_bytes(u);
    if (t.staged) {
      w.staged += (size_t)item_count(u) * TILE_VECTORS;
    } else {
      w.panels += panel_block_bytes(u);
    }
  }
  if (holds_sums(t)) EACH_ROW EACH_VECTOR store(sums_at(sums, r, v), held[r][v]);
}

INLINE void run_tiles(tile_shape t, weights w, const uint8_t *x, int blocks, int columns,
                      float *restrict sums) {
  const int tiles = tile_columns(t) == TRD_STRIP_COLUMNS ? 1 : columns / tile_columns(t);
  ROLLED for (int i = 0; i < tiles; i += tiles_abreast(t)) {
    run_abreast(t, tile_of(t, w, i), x, blocks, tiles - i, sums + (size_t)i * tile_columns(t));
  }
}

#endif
