// The two operands of the integer tile, in the form that this instruction set multiplies fastest.
// Every function here takes a constant unpacker, so all the tests on it fold away.
#ifndef TRD_OPERANDS_H
#define TRD_OPERANDS_H

#include "../kernels/vector_math.h"
#include "lanes.h"
#include "paired.h"

enum {
  TILE_ROWS = 4,
  TILE_VECTORS = TILE_PANELS * PANEL_VECTORS,
  // Unpacked weights for one pass over the rows: half of the smallest L1 cache in use.
  STAGE_BYTES = 18 << 10,
  // Of a block whose codes are not split: those, a scale and the sums of 16 groups.
  MOST_ACTIVATION_BYTES = 256 + 4 + 4 * 16,
  HAS_32_REGISTERS = FLOAT_ACCUMULATORS >= 24,
};

INLINE int block_weights(const unpacker *u) { return BLOCK_LAYOUTS[u->format].weights; }

INLINE size_t panel_block_bytes(const unpacker *u) {
  return (size_t)BLOCK_LAYOUTS[u->format].bytes * TRD_PANEL_COLUMNS;
}

// Full bytes would overflow a paired sum, so both operands are split into int16 instead.
INLINE bool is_split(const unpacker *u) {
  return QUAD_DOT == QUAD_DOT_PAIRED && u->max_code == SIGNED_BYTES;
}

INLINE bool is_paired(const unpacker *u) { return QUAD_DOT == QUAD_DOT_PAIRED && !is_split(u); }

// Signed bytes are moved up by 128 for an unsigned dot product.
INLINE bool is_lifted(const unpacker *u) {
  return QUAD_DOT == QUAD_DOT_UNSIGNED && u->max_code == SIGNED_BYTES;
}

// Each sum starts at what cancels this, which costs no multiplication. A paired sum then holds
// products of centered codes, and so twice as many.
INLINE int zero_point(const unpacker *u) { return is_lifted(u) ? 128 : u->zero; }

// A step multiplies one vector of weights by one 32-bit word of activations.
INLINE int span_steps(const unpacker *u) { return is_split(u) ? 16 : 8; }
INLINE int block_steps(const unpacker *u) { return block_weights(u) / 32 * span_steps(u); }
INLINE int group_count(const unpacker *u) { return u->scales ? block_weights(u) / u->group : 0; }

// Mins cost one dot_pairs for each two groups.
INLINE int min_pairs(const unpacker *u) { return u->mins ? group_count(u) / 2 : 0; }

// With 32 registers, a tile one row shorter can keep a second set of sums in them: the block's
// beside a group's, or for short blocks the floats beside the integers.
INLINE bool has_second_sums(const unpacker *u) {
  return HAS_32_REGISTERS && (u->scales || block_weights(u) == 32);
}

// From this many rows on, unpacking weights once into L1 beats unpacking them for each tile. It is
// later for the formats that unpack in an instruction or two.
INLINE int least_staged_rows(const unpacker *u) {
  const int f = u->format;
  const bool is_cheap = f == TRD_FORMAT_Q8_0 || f == TRD_FORMAT_Q4_0 || f == TRD_FORMAT_Q4_1 ||
                        f == TRD_FORMAT_Q4_K || f == TRD_FORMAT_Q6_K;
  return is_cheap ? 18 : 12;
}

INLINE int staged_tile_rows(const unpacker *u) { return TILE_ROWS - has_second_sums(u); }

// ---- Weights ----

// A staged block is these items, TILE_VECTORS of each: steps, scales, pairs of mins, d, dmin.
INLINE int first_min_item(const unpacker *u) { return block_steps(u) + group_count(u); }
INLINE int d_item(const unpacker *u) { return first_min_item(u) + min_pairs(u); }
INLINE int item_count(const unpacker *u) { return d_item(u) + (u->dmin ? 2 : 1); }

// How many blocks are staged at a time.
INLINE int chunk_blocks(const unpacker *u) {
  return max_int(1, STAGE_BYTES / (item_count(u) * TILE_VECTORS * (int)sizeof(vi)));
}

INLINE vi scale_of(const unpacker *u, block b, int group) {
  return of_group(u->scales(b, group >> 2), group);
}

INLINE vi min_of(const unpacker *u, block b, int group) {
  return of_group(u->mins(b, group >> 2), group);
}

// Bytes 0 and 2 of each lane, or 1 and 3, as int16.
INLINE vi alternate_bytes(vi quad, bool odd) {
  return (vi)((vs)(odd ? (vh)quad : (vh)quad << 8) >> 8);
}

INLINE vi unpack_step(const unpacker *u, block b, int span, int step) {
  if (!is_split(u)) return u->codes(b, span, step) ^ (is_lifted(u) ? (int32_t)0x80808080 : 0);
  return alternate_bytes(u->codes(b, span, step / 2), step % 2);
}

INLINE vi unpack_scale(const unpacker *u, vi quad, int group) {
#if QUAD_DOT == QUAD_DOT_PAIRED
  if (is_paired(u)) return doubled_byte(quad, group & 3, !u->mins);
#endif
  return of_group(quad, group);
}

// Each four groups are paired as 0 with 2, and 1 with 3.
INLINE vi unpack_mins(const unpacker *u, block b, int pair) {
  return alternate_bytes(u->mins(b, pair / 2), pair % 2);
}

INLINE size_t place_in_pairs(int group) {
  return (group & ~3) + (group & 1) * 2 + (group >> 1 & 1);
}

// ---- Activations ----

// A block is its steps, its scale, and then what cancels the weights' zero point or mins:
//   with a zero point   -zero * each group's, or the block's, sum of codes, as such a sum
//   with mins           each group's sum of codes, as int16, paired as the mins are
//   with dmin alone     scale * the sum of codes, as float32
INLINE size_t scale_offset(const unpacker *u) { return 4 * (size_t)block_steps(u); }
INLINE size_t sums_offset(const unpacker *u) { return scale_offset(u) + 4; }
INLINE size_t activation_bytes(const unpacker *u) {
  return sums_offset(u) + (u->mins ? 2 * group_count(u) : 4 * max_int(1, group_count(u)));
}

// Activations lie in the order in which they are read: by chunk, tile, block and row.
INLINE size_t tile_offset(const unpacker *u, int rows, int first_row, int first_block, int blocks) {
  return ((size_t)first_block * rows + (size_t)first_row * blocks) * activation_bytes(u);
}

INLINE void store_codes(const unpacker *u, uint8_t *out, size_t index, vi codes) {
#if QUAD_DOT == QUAD_DOT_PAIRED
  if (is_split(u)) {
    store_split_quads(out + 2 * index, codes);
    return;
  }
#endif
  store_i8(out + index, codes);
}

INLINE void store_start(const unpacker *u, uint8_t *out, size_t group, vi sums) {
  int32_t start = -zero_point(u) * sum_lanes(sums);
#if QUAD_DOT == QUAD_DOT_PAIRED
  if (is_paired(u)) start = paired_sum(sums, -zero_point(u));
#endif
  memcpy(out + sums_offset(u) + 4 * group, &start, 4);
}

// code = x * (127 / max|x|) rounded to even, and scale = max|x| / 127. A block that is not finite
// gets zero codes, which its scale turns into NaN.
INLINE void quantize_block(const unpacker *u, const float *x, uint8_t *out) {
  const int group = u->scales ? u->group : block_weights(u);
  const float largest = largest_magnitude(x, block_weights(u));
  const float scale = largest / 127;
  const vi usable = splat_int(largest > 1e-30F && largest <= 0x1.fffffep127F ? -1 : 0);
  const vf inverse = 127 / splat(largest);
  memcpy(out + scale_offset(u), &scale, 4);
  for (int first = 0; first < block_weights(u); first += group) {
    vi sums = {0};
    for (int i = first; i < first + group; i += LANES) {
      vi codes = round_to_int(load(x + i) * inverse) & usable;
      store_codes(u, out, i, codes);
      sums += codes;
    }
    uint8_t *tail = out + sums_offset(u);
    if (zero_point(u)) {
      store_start(u, out, first / group, sums);
    } else if (u->mins) {
      memcpy(tail + 2 * place_in_pairs(first / group), &(int16_t){(int16_t)sum_lanes(sums)}, 2);
    } else if (u->dmin) {
      memcpy(tail, &(float){scale * (float)sum_lanes(sums)}, 4);
    }
  }
}

// 128 / max(1e-5, max|x|), or NaN if the row is not finite.
INLINE float bit_linear_factor(const float *x, int depth) {
  vi most = (vi)splat(1e-5F);
  for (int i = 0; i < depth; i += LANES) {
    const vi magnitude = (vi)load_some(x + i, depth - i, 0) & INT32_MAX;
    most = larger_int(magnitude, most);
  }
  const float largest = ((vf)splat_int(max_lane(most)))[0];
  return largest <= 0x1.fffffep127F ? 128 / largest : __builtin_nanf("");
}

// code = x * factor, rounded with halves away from zero, and at most 127. `count` may cut the
// block.
INLINE void quantize_bit_linear_block(const unpacker *u, const float *x, int count, float factor,
                                      uint8_t *out) {
  const vi usable = splat_int(factor > 0 ? -1 : 0);
  vi sums = {0};
  for (int i = 0; i < block_weights(u); i += LANES) {
    const vf values = i < count ? load_some(x + i, count - i, 0) : (vf){0};
    vi codes = round_away((vf)((vi)(values * factor) & usable));
    codes += codes > 127;
    store_codes(u, out, i, codes);
    sums += codes;
  }
  memcpy(out + scale_offset(u), &(float){1}, 4);
  store_start(u, out, 0, sums);
}

INLINE float row_factor(const unpacker *u, const float *x, int depth) {
  return u->format == TRD_FORMAT_TERNARY ? bit_linear_factor(x, depth) : 1;
}

INLINE void quantize_block_of_row(const unpacker *u, const float *x, int depth, int index,
                                  float factor, uint8_t *out) {
  const int k = index * block_weights(u);
  if (u->format == TRD_FORMAT_TERNARY) {
    quantize_bit_linear_block(u, x + k, depth - k, factor, out);
  } else {
    quantize_block(u, x + k, out);
  }
}

INLINE float quantize_row(const unpacker *u, const float *x, int depth, int row, int rows,
                          uint8_t *codes) {
  const float factor = row_factor(u, x, depth);
  const int blocks = divide_up(depth, block_weights(u));
  const int tile_rows = rows < least_staged_rows(u) ? TILE_ROWS : staged_tile_rows(u);
  const int first_row = row - row % tile_rows;
  const int height = min_int(tile_rows, rows - first_row);
  for (int first = 0; first < blocks; first += chunk_blocks(u)) {
    const int count = min_int(chunk_blocks(u), blocks - first);
    uint8_t *tile = codes + tile_offset(u, rows, first_row, first, count);
    for (int b = 0; b < count; b++) {
      uint8_t *out = tile + (b * height + row - first_row) * activation_bytes(u);
      quantize_block_of_row(u, x, depth, first + b, factor, out);
    }
  }
  return factor;
}

#endif
