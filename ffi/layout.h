// Where weights, keys and values lie in memory. The same for every instruction set.
//
// A panel holds 16 columns. It is their GGUF blocks, transposed: the field at byte `o` of a block,
// `s` bytes wide, lies at byte 16 * o + column * s of the panel's block. Codes go in fields of four
// bytes. Every GGUF format keeps neighbouring weights in neighbouring bytes, so one vector load
// gives each lane four consecutive weights of its own column, and not a byte is added.
// pack.c also reorders the bits of a few formats.
#ifndef TRD_LAYOUT_H
#define TRD_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>

#include "pb16i_block.h"
#include "troodon.h"

#define INLINE static inline __attribute__((always_inline))

typedef struct {
  int weights;
  int bytes;
  // Bytes at either end of a block that are two-byte fields (or a single byte), not four-byte ones.
  int head;
  int tail;
  // Where nonzero, the offset of 32 single bits. Bit 4q + j is moved to bit q of byte j.
  int bit_plane;
} trd_block_layout;

static const trd_block_layout BLOCK_LAYOUTS[TRD_FORMAT_COUNT] = {
    [TRD_FORMAT_F32] = {.weights = 1, .bytes = 4},
    [TRD_FORMAT_F16] = {.weights = 1, .bytes = 2, .head = 2},
    [TRD_FORMAT_BF16] = {.weights = 1, .bytes = 2, .head = 2},
    [TRD_FORMAT_Q8_0] = {.weights = 32, .bytes = 34, .head = 2},
    [TRD_FORMAT_Q4_0] = {.weights = 32, .bytes = 18, .head = 2},
    [TRD_FORMAT_Q4_1] = {.weights = 32, .bytes = 20, .head = 4},
    [TRD_FORMAT_Q5_0] = {.weights = 32, .bytes = 22, .head = 2, .bit_plane = 2},
    [TRD_FORMAT_Q5_1] = {.weights = 32, .bytes = 24, .head = 4, .bit_plane = 4},
    [TRD_FORMAT_IQ4_NL] = {.weights = 32, .bytes = 18, .head = 2},
    [TRD_FORMAT_MXFP4] = {.weights = 32, .bytes = 17, .head = 1},
    [TRD_FORMAT_Q2_K] = {.weights = 256, .bytes = 84, .tail = 4},
    [TRD_FORMAT_Q3_K] = {.weights = 256, .bytes = 110, .tail = 2},
    [TRD_FORMAT_Q4_K] = {.weights = 256, .bytes = 144, .head = 4},
    [TRD_FORMAT_Q5_K] = {.weights = 256, .bytes = 176, .head = 4},
    [TRD_FORMAT_Q6_K] = {.weights = 256, .bytes = 210, .tail = 2},
    [TRD_FORMAT_IQ4_XS] = {.weights = 256, .bytes = 136, .head = 4},
    [TRD_FORMAT_TQ1_0] = {.weights = 256, .bytes = 54, .tail = 2},
    [TRD_FORMAT_TQ2_0] = {.weights = 256, .bytes = 66, .tail = 2},
    [TRD_FORMAT_INT4] = {.weights = 32, .bytes = 18, .head = 2},
    [TRD_FORMAT_TERNARY] = {.weights = 128, .bytes = 32},
    [TRD_FORMAT_PB16I] = {.weights = 256, .bytes = 178, .head = 18},
};

INLINE int min_int(int a, int b) { return a < b ? a : b; }
INLINE int max_int(int a, int b) { return a > b ? a : b; }
INLINE int divide_up(int a, int b) { return (a + b - 1) / b; }
INLINE int round_up(int a, int b) { return divide_up(a, b) * b; }

INLINE size_t column_bytes(int format, int depth) {
  return (size_t)divide_up(depth, BLOCK_LAYOUTS[format].weights) * BLOCK_LAYOUTS[format].bytes;
}

// Bytes of one head's keys in a page, and likewise of its values.
INLINE size_t kv_plane_bytes(const trd_kv_layer *layer) {
  return TRD_PAGE_TOKENS * column_bytes(layer->format, round_up(layer->head_width, 16));
}

INLINE size_t kv_head_offset(const trd_kv_layer *layer, int head) {
  return (size_t)layer->offset + 2 * kv_plane_bytes(layer) * head;
}

#endif
