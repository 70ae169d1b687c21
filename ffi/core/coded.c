// Turns the whole numbers that some files hold in place of blocks into blocks whose d is 1.
#include <string.h>

#include "engine.h"

enum { MOST_BLOCK = 128 };

int trd_coding_bits(int coding) {
  if (coding == TRD_CODING_INT8_ROWS) return 8;
  return coding == TRD_CODING_TERNARY_ROWS ? 2 : 4;
}

INLINE void unpack(int coding, const uint8_t *coded, size_t at, size_t step, int count,
                   int8_t *out) {
  static const int8_t TRITS[4] = {0, 1, -1, 0};
  for (; count > 0; count--, at += step) {
    if (coding == TRD_CODING_INT8_ROWS) {
      *out++ = (int8_t)coded[at];
    } else if (coding == TRD_CODING_TERNARY_ROWS) {
      *out++ = TRITS[coded[at / 4] >> at % 4 * 2 & 3];
    } else {
      const int nibble = coded[at / 2] >> at % 2 * 4 & 15;
      *out++ = (int8_t)((coding == TRD_CODING_INT4_ROWS ? nibble : nibble ^ 8) - 8);
    }
  }
}

static void write_block(int format, const int8_t *restrict x, uint8_t *restrict out) {
  if (format == TRD_FORMAT_TERNARY) {
    for (int i = 0; i < 32; i++) {
      out[i] = (x[i] + 1) | (x[32 + i] + 1) << 2 | (x[64 + i] + 1) << 4 | (x[96 + i] + 1) << 6;
    }
    return;
  }
  memcpy(out, (uint8_t[]){0x00, 0x3c}, 2);
  if (format == TRD_FORMAT_Q8_0) {
    memcpy(out + 2, x, 32);
  } else {
    for (int i = 0; i < 16; i++) out[2 + i] = (x[i] + 8) | (x[16 + i] + 8) << 4;
  }
}

void trd_coded_to_blocks(const trd_source *source, const uint8_t *coded, int columns,
                         uint8_t *out) {
  const trd_block_layout layout = BLOCK_LAYOUTS[source->stored_format];
  for (size_t column = 0; column < (size_t)columns; column++) {
    for (int k = 0; k < source->depth; k += layout.weights, out += layout.bytes) {
      int8_t numbers[MOST_BLOCK] = {0};
      const size_t at = (column * source->depth + k) * source->tap_count + source->tap;
      const int count = min_int(layout.weights, source->depth - k);
#pragma GCC unroll 4
      for (int coding = TRD_CODING_INT4_ROWS; coding <= TRD_CODING_TERNARY_ROWS; coding++) {
        if (coding == source->coding) unpack(coding, coded, at, source->tap_count, count, numbers);
      }
      write_block(source->stored_format, numbers, out);
    }
  }
}
