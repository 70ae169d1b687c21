// Turns the GGUF blocks of 16 columns into a panel, as layout.h describes it.
#include <string.h>

#include "engine.h"

static uint32_t spread_bits(uint32_t plane) {
  uint32_t spread = 0;
  for (int quad = 0; quad < 8; quad++) {
    spread |= ((plane >> 4 * quad & 15) * 0x00204081U & 0x01010101U) << quad;
  }
  return spread;
}

// Moves one field of each of 16 columns, `stride` bytes apart, into consecutive lanes.
INLINE void transpose_field(const uint8_t *restrict from, size_t stride, size_t size,
                            uint8_t *restrict to) {
#pragma GCC unroll 16
  for (size_t lane = 0; lane < TRD_PANEL_COLUMNS; lane++) {
    memcpy(to + lane * size, from + lane * stride, size);
  }
}

typedef uint32_t panel_word[TRD_PANEL_COLUMNS];

// Three words hold a quad each in their low six bits. Their high bits are set so that the fourth is
// the exclusive or of the words shifted by 6, 4 and 2, which takes one mask in place of three.
INLINE void pack_six_bits(panel_word *restrict quads, panel_word *restrict words) {
  for (int lane = 0; lane < TRD_PANEL_COLUMNS; lane++) {
    const uint32_t missing =
        quads[3][lane] ^ quads[0][lane] >> 6 ^ quads[1][lane] >> 4 ^ quads[2][lane] >> 2;
    words[0][lane] = quads[0][lane] | (missing & 0x03030303) << 6;
    words[1][lane] = quads[1][lane] | (missing & 0x0c0c0c0c) << 4;
    words[2][lane] = quads[2][lane] | (missing & 0x30303030) << 2;
  }
}

// GGUF's Q6_K would be read back and forth, which costs a third of the memory's speed. It becomes
// d, the 16 scales, and three words for each group of 16 weights.
static void reorder_q6_k(uint8_t *block) {
  panel_word old[53];
  memcpy(old, block, column_bytes(TRD_FORMAT_Q6_K, 256) * TRD_PANEL_COLUMNS);
  memcpy(block, old[52], sizeof old[0] / 2);
  panel_word *words = (void *)(block + sizeof old[0] / 2);
  memcpy(words, old[48], 4 * sizeof old[0]);
  words += 4;
  for (int span = 0; span < 8; span++, words += 6) {
    panel_word quads[8];
    for (int quad = 0; quad < 8; quad++) {
      const uint32_t *low = old[span / 4 * 16 + span % 2 * 8 + quad];
      const uint32_t *high = old[32 + span / 4 * 8 + quad];
      for (int lane = 0; lane < TRD_PANEL_COLUMNS; lane++) {
        quads[quad][lane] = (low[lane] >> (span & 2) * 2 & 0x0f0f0f0f) |
                            (high[lane] >> span % 4 * 2 & 0x03030303) << 4;
      }
    }
    pack_six_bits(quads, words);
    pack_six_bits(quads + 4, words + 3);
  }
}

// In the 32 words that end a block like Q4_K's, each holds a quad of two spans, and so would be
// loaded twice or held for long. It becomes two quads of one span.
static void pair_nibbles(panel_word *words) {
  for (int pair = 0; pair < 4; pair++, words += 8) {
    panel_word old[8];
    memcpy(old, words, sizeof old);
    for (size_t i = 0; i < 4; i++) {
      for (int lane = 0; lane < TRD_PANEL_COLUMNS; lane++) {
        const uint32_t swapped = (old[2 * i][lane] >> 4 ^ old[2 * i + 1][lane]) & 0x0f0f0f0f;
        words[i][lane] = old[2 * i][lane] ^ swapped << 4;
        words[4 + i][lane] = old[2 * i + 1][lane] ^ swapped;
      }
    }
  }
}

void trd_pack_panel(const uint8_t *columns, int format, size_t stride, uint8_t *panel) {
  const trd_block_layout layout = BLOCK_LAYOUTS[format];
  for (size_t block = 0; block < stride; block += layout.bytes) {
    for (int offset = 0; offset < layout.bytes;) {
      const uint8_t *from = columns + block + offset;
      uint8_t *to = panel + (block + offset) * TRD_PANEL_COLUMNS;
      if (offset >= layout.head && offset < layout.bytes - layout.tail) {
        transpose_field(from, stride, 4, to);
        offset += 4;
      } else if (layout.head == 1) {
        transpose_field(from, stride, 1, to);
        offset += 1;
      } else {
        transpose_field(from, stride, 2, to);
        offset += 2;
      }
    }
    if (format == TRD_FORMAT_Q6_K) reorder_q6_k(panel + block * TRD_PANEL_COLUMNS);
    if (format == TRD_FORMAT_Q4_K || format == TRD_FORMAT_Q5_K || format == TRD_FORMAT_PB16I) {
      pair_nibbles((panel_word *)(panel + (block + layout.bytes) * TRD_PANEL_COLUMNS) - 32);
    }
    if (!layout.bit_plane) continue;
    uint32_t *planes = (uint32_t *)(panel + (block + layout.bit_plane) * TRD_PANEL_COLUMNS);
    for (int lane = 0; lane < TRD_PANEL_COLUMNS; lane++) planes[lane] = spread_bits(planes[lane]);
  }
}
