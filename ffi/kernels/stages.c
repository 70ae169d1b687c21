// The stages of a map, each a function of one value or two.
#include "library.h"
#include "vector_math.h"

INLINE bool has_operand(int kind) { return kind == TRD_STAGE_ADD || kind == TRD_STAGE_MUL; }

INLINE bool has_sigmoid(int kind) {
  return kind == TRD_STAGE_SILU || kind == TRD_STAGE_GELU_TANH || kind == TRD_STAGE_SIGMOID ||
         kind == TRD_STAGE_TANH;
}

INLINE vf sigmoid_argument(int kind, vf x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), and 2u = 2 * sqrt(2 / pi) * (x + 0.044715 * x^3).
  if (kind == TRD_STAGE_GELU_TANH)
    return 1.5957691216F * x * fused(x * x, splat(0.044715F), splat(1));
  return kind == TRD_STAGE_TANH ? x + x : x;
}

// `other` is the operand, or e to the negated argument of the sigmoid.
INLINE vf result_of(int kind, float constant, vf x, vf other) {
  if (kind == TRD_STAGE_ADD) return x + other;
  if (kind == TRD_STAGE_MUL) return x * other;
  if (kind == TRD_STAGE_SCALE) return x * constant;
  if (kind == TRD_STAGE_SILU || kind == TRD_STAGE_GELU_TANH) return x / (1 + other);
  if (kind == TRD_STAGE_SIGMOID) return 1 / (1 + other);
  if (kind == TRD_STAGE_TANH) return 2 / (1 + other) - 1;
  if (kind == TRD_STAGE_GELU) return x * normal_distribution(x);
  if (kind == TRD_STAGE_SOFTPLUS) return softplus(x);
  if (kind == TRD_STAGE_EXP) return exponential(x);
  return choose(x > constant, splat(constant), choose(x < -constant, splat(-constant), x));
}

// `vectors` vectors from `first` on, with `count` values in each.
INLINE void apply_abreast(int kind, float constant, const float *x, const float *operand,
                          size_t first, int vectors, int count, float *out) {
  vf values[MOST_ABREAST];
  vf others[MOST_ABREAST] = {0};
  UNROLL for (size_t v = 0; v < (size_t)vectors; v++) {
    values[v] = load_some(x + first + v * LANES, count, 0);
    if (has_operand(kind)) others[v] = load_some(operand + first + v * LANES, count, 0);
    if (has_sigmoid(kind)) others[v] = -sigmoid_argument(kind, values[v]);
  }
  if (has_sigmoid(kind)) exponentials(others, vectors);
  UNROLL for (size_t v = 0; v < (size_t)vectors; v++) {
    store_some(out + first + v * LANES, count, result_of(kind, constant, values[v], others[v]));
  }
}

INLINE void apply(int kind, float constant, const float *x, const float *operand, int count,
                  float *out) {
  int i = 0;
  for (; (has_operand(kind) || has_sigmoid(kind)) && i + MOST_ABREAST * LANES <= count;
       i += MOST_ABREAST * LANES) {
    apply_abreast(kind, constant, x, operand, i, MOST_ABREAST, LANES, out);
  }
  for (; i < count; i += LANES) apply_abreast(kind, constant, x, operand, i, 1, count - i, out);
}

void trd_apply_stage(const trd_stage *stage, const float *x, const float *operand, int count,
                     float *out) {
  UNROLL for (int kind = 0; kind < TRD_STAGE_COUNT; kind++) {
    if (stage->kind == kind) apply(kind, stage->constant, x, operand, count, out);
  }
}
