// The library of one quantized format: the integer tile around the unpacker that TRD_UNPACKER
// names, unless the format has a loop of its own.
#define OWN_LOOP_PB16I 1
#define OWN_LOOP_OF(format) OWN_LOOP_##format
#define HAS_OWN_LOOP(format) OWN_LOOP_OF(format)

#if HAS_OWN_LOOP(TRD_UNPACKER)
#include "pb16i.h"
#else
#include "decode.h"
#include "integer_product.h"
#ifdef TRD_AMX
#include "matrix_tile.h"
#endif

static int least_columns(void) {
  return ROW_COLUMNS * tiles_sharing((tile_shape){&TRD_UNPACKER, false, 1});
}

static size_t code_bytes(int rows, int depth) {
  const int blocks = divide_up(depth, block_weights(&TRD_UNPACKER));
#ifdef TRD_AMX
  if (rows >= LEAST_MATRIX_ROWS) return matrix_code_bytes(&TRD_UNPACKER, rows, blocks);
#endif
  return (size_t)rows * blocks * activation_bytes(&TRD_UNPACKER);
}

static float quantize(const float *x, int depth, int row, int rows, uint8_t *codes) {
#ifdef TRD_AMX
  if (rows >= LEAST_MATRIX_ROWS)
    return quantize_matrix_row(&TRD_UNPACKER, x, depth, row, rows, codes);
#endif
  return quantize_row(&TRD_UNPACKER, x, depth, row, rows, codes);
}

static void multiply_panels(const trd_product *product) { multiply(&TRD_UNPACKER, product); }

#ifdef TRD_AMX
static void multiply_strips(const trd_product *product) {
  multiply_matrices(&TRD_UNPACKER, product);
}
#endif

static void decode_column(const uint8_t *panel, int column, int depth, float *out) {
  decode(&TRD_UNPACKER, panel, column, depth, out);
}

static void decode_panel(const uint8_t *panel, int depth, size_t stride, float *out) {
  const unpacker *u = &TRD_UNPACKER;
  for (int k = 0; k < depth; k += block_weights(u), panel += panel_block_bytes(u)) {
    ROLLED for (size_t lane = 0; lane < TRD_PANEL_COLUMNS; lane += LANES) {
      decode_block(u, (block){panel, lane}, stride, out + lane * stride + k);
    }
  }
}

const trd_format_kernels *trd_format_table(int32_t format) {
  static const trd_format_kernels TABLE = {
      least_columns,
      code_bytes,
      quantize,
      multiply_panels,
      .decode = decode_column,
      .decode_panel = decode_panel,
#ifdef TRD_AMX
      .multiply_strips = multiply_strips,
      .least_strips_rows = LEAST_MATRIX_ROWS,
#endif
  };
  return format == TRD_UNPACKER.format ? &TABLE : NULL;
}
#endif
