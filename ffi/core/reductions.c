// The two passes over a whole vocabulary that sampling needs. They leave the engine untouched, so
// they may run beside a slow call.
#include "engine.h"

void trd_block_maxima(const trd_engine *engine, const float *logits, int32_t count, float *maxima) {
  for (int first = 0; first < count; first += TRD_LOGIT_BLOCK) {
    *maxima++ = engine->kernels->largest(logits + first, min_int(TRD_LOGIT_BLOCK, count - first));
  }
}

void trd_block_weights(const trd_engine *engine, const float *logits, int32_t count, float max,
                       float scale, float *weights, float *sums) {
  for (int first = 0; first < count; first += TRD_LOGIT_BLOCK) {
    *sums++ = engine->kernels->exponentiate(logits + first, min_int(TRD_LOGIT_BLOCK, count - first),
                                            max, scale, weights + first);
  }
}
