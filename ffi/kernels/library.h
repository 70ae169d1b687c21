// What the files of one instruction set's library define for each other.
#ifndef TRD_LIBRARY_H
#define TRD_LIBRARY_H

#include "../kernels.h"

// Float weights in panels of 16 columns. Weight k of a panel lies k * k_bytes into it.
typedef struct {
  const uint8_t *bytes;
  size_t k_bytes;
  size_t panel_bytes;
  int format;
  int count;
  // Added to the address of each weight, this gives one that will be needed soon.
  uintptr_t ahead;
  // Whether the sums start at zero, whatever their memory holds.
  bool is_first;
} trd_float_panels;

// sums[r * stride + n] = fma(x[r][from + i], w[i, n], itself), for i rising through `depth` values.
void trd_float_product(const trd_float_panels *w, const float *const *x, int rows, int from,
                       int depth, float *sums, size_t stride);

void trd_attend_rows(const trd_attention *attention, void *scratch);
void trd_finish_strip(const trd_finish *finish, const float *sums, float *out);
void trd_norm_row(const trd_norm *op, const float *x, float *out);
void trd_norm_rows(const trd_norm *op, const float *x, int rows, float *out);
void trd_apply_stage(const trd_stage *stage, const float *x, const float *operand, int count,
                     float *out);
void trd_rope_row(const trd_rope *op, const float *x, const float *angles, float *out);
void trd_accumulate(const float *x, float weight, int count, float *out);
void trd_remember(const float *value, float write, float read, int count, float *slot, float *out);
void trd_convolve_row(const float *const *rows, const float *weights, size_t stride, int taps,
                      int count, float *out);
void trd_delta_rows(const trd_delta_row *rows, int count, int key_width, int columns,
                    const float *from, float *to);
float trd_moment(const float *x, const float *weights, int count, float centre);
void trd_weigh(const float *const *weights, int rows, const float *values, int entries, int width,
               size_t stride, float *sums);
float trd_largest(const float *x, int count);
float trd_exponentiate(const float *x, int count, float max, float scale, float *out);
void trd_widen(const uint8_t *stored, int format, int count, float *out);
void trd_narrow(const float *x, int format, int count, uint8_t *stored);
double trd_probe_thread(int kind, const uint8_t *memory, size_t bytes);

#endif
