#include "library.h"
#include "simd.h"

const trd_kernels *trd_kernel_table(void) {
  static const trd_kernels TABLE = {
      // More rows spread the cost of widening halves apart.
      .attend_rows = LANES == 8 ? ATTEND_ROWS : ATTEND_ROWS / 2,
      .attend = trd_attend_rows,
      .finish = trd_finish_strip,
      .norm = trd_norm_row,
      .sequence_norm = trd_norm_rows,
      .stage = trd_apply_stage,
      .rope = trd_rope_row,
      .accumulate = trd_accumulate,
      .remember = trd_remember,
      .convolve = trd_convolve_row,
      .delta_rule = trd_delta_rows,
      .moment = trd_moment,
      .weigh = trd_weigh,
      .largest = trd_largest,
      .exponentiate = trd_exponentiate,
      .widen = trd_widen,
      .narrow = trd_narrow,
      .probe = trd_probe_thread,
  };
  return &TABLE;
}
