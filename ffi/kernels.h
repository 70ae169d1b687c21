// What an instruction set's library offers the core. Each kernel runs on one thread, and gives the
// same bits in every library.
#ifndef TRD_KERNELS_H
#define TRD_KERNELS_H

#include "layout.h"

enum {
  // The most rows in one call of `multiply`, and in one call of `attend`.
  RUN_ROWS = 256,
  ATTEND_ROWS = 48,
  // The most strips in one call of `multiply_strips`.
  RUN_STRIPS = 4,
  // How many rows early `finish` asks for a result's lines.
  ROWS_AHEAD = 8,
  // What each may use of its thread's scratch memory.
  KERNEL_SCRATCH_BYTES = 448 << 10,
};

// sums[r, n] += the sum over k of x[r, k] * w[n, k]. Rows of `sums` are TRD_STRIP_COLUMNS apart.
typedef struct {
  // Float weights meet `x`; quantized ones meet `codes`, which `quantize` made from it.
  const float *const *x;
  const uint8_t *codes;
  const uint8_t *panels;
  float *sums;
  void *scratch;
  int rows;
  int columns;
  int depth;
  // From one of the product's panels to the next.
  size_t panel_bytes;
} trd_product;

// Where a column's sums start. Each strip's rows follow those of the strip before.
INLINE size_t sums_index(int rows, int column) {
  return (size_t)(column - column % TRD_STRIP_COLUMNS) * rows + column % TRD_STRIP_COLUMNS;
}

// `count` panels of a matrix, from column `first` on and `step` columns apart.
typedef struct {
  int first;
  int step;
  int count;
} trd_panel_set;

// out[places[r], n] = (sums[r, n] * scale[n] + bias[n]) * (1 / (divisor * factors[r])), for one
// strip's panels and the columns below `columns`. `scale`, `bias` and `factors` may be null.
typedef struct {
  const float *scale;
  const float *bias;
  const float *factors;
  const int *places;
  float divisor;
  int rows;
  int columns;
  trd_panel_set panels;
} trd_finish;

struct trd_format_kernels {
  // `columns` is a multiple of this, and at most TRD_STRIP_COLUMNS. Null asks for whole strips.
  int (*least_columns)(void);
  // Bytes of `rows` rows of quantized activations. This and `quantize` are null for float weights.
  size_t (*code_bytes)(int rows, int depth);
  // Quantizes row `row` of `rows` into its place among `codes`. For TERNARY it returns the factor
  // that the whole row was multiplied by; other formats keep their scales beside the codes.
  float (*quantize)(const float *x, int depth, int row, int rows, uint8_t *codes);
  void (*multiply)(const trd_product *product);
  // The exact values of one column of a panel.
  void (*decode)(const uint8_t *panel, int column, int depth, float *out);
  // Null, or the same for all its columns at once, each `stride` values after the one before.
  void (*decode_panel)(const uint8_t *panel, int depth, size_t stride, float *out);
  // PB16I alone: the integers of one panel's product with one row.
  void (*integers)(const uint8_t *panel, const uint8_t *codes, int depth, int64_t *out);
  // Null, or what must take `multiply`'s place from `least_strips_rows` rows on. It takes several
  // strips, being too fast for activations that are read anew for each.
  void (*multiply_strips)(const trd_product *product);
  int least_strips_rows;
};

// Queries that share one key-value head of one sequence. Row r sees positions [lo[r], hi[r]).
typedef struct {
  const trd_kv_layer *layer;
  uint8_t *const *pages;
  const float *queries[ATTEND_ROWS];
  float *out[ATTEND_ROWS];
  int lo[ATTEND_ROWS];
  int hi[ATTEND_ROWS];
  int rows;
  int head;
  float scale;
} trd_attention;

// One row of the delta rule, for one block of one head.
typedef struct {
  const float *query;
  const float *key;
  const float *value;
  float *out;
  float decay;
  float strength;
} trd_delta_row;

struct trd_kernels {
  // How many rows `attend` is fastest with.
  int attend_rows;
  void (*attend)(const trd_attention *attention, void *scratch);
  void (*finish)(const trd_finish *finish, const float *sums, float *out);
  void (*norm)(const trd_norm *op, const float *x, float *out);
  void (*sequence_norm)(const trd_norm *op, const float *x, int rows, float *out);
  void (*stage)(const trd_stage *stage, const float *x, const float *operand, int count,
                float *out);
  void (*rope)(const trd_rope *op, const float *x, const float *angles, float *out);
  // out = fma(x, weight, out)
  void (*accumulate)(const float *x, float weight, int count, float *out);
  // slot = fma(write, value, (1 - write) * slot), and then out = fma(read, slot, out)
  void (*remember)(const float *value, float write, float read, int count, float *slot, float *out);
  // out = the sum over taps of rows[tap] * the weights that lie tap * stride on.
  void (*convolve)(const float *const *rows, const float *weights, size_t stride, int taps,
                   int count, float *out);
  // Takes `count` rows into the block of state at `from`, and leaves it at `to`, which may be the
  // same. Values and results have `columns` of the block's TRD_STATE_COLUMNS.
  void (*delta_rule)(const trd_delta_row *rows, int count, int key_width, int columns,
                     const float *from, float *to);
  // The sum of weight * (x - centre).
  float (*moment)(const float *x, const float *weights, int count, float centre);
  // sums[r] = fma(weights[r][i], values[i], sums[r]) for i rising. The rows of `values` and `sums`
  // are `stride` apart, and both are used up to a whole panel.
  void (*weigh)(const float *const *weights, int rows, const float *values, int entries, int width,
                size_t stride, float *sums);
  // The largest value, or NaN if there is one.
  float (*largest)(const float *x, int count);
  // out = exp((x - max) * scale); returns the sum.
  float (*exponentiate)(const float *x, int count, float max, float scale, float *out);
  // From a float format to float32, and from float32 to F32, F16 or Q8_0 as GGUF stores them.
  void (*widen)(const uint8_t *stored, int format, int count, float *out);
  void (*narrow)(const float *x, int format, int count, uint8_t *stored);
  double (*probe)(int kind, const uint8_t *memory, size_t bytes);
};

#endif
