// Float weights to GGUF blocks. Q4_0, Q5_0 and Q8_0 have one right answer, which is ggml's. The K
// formats leave the choice of scales open; here each is found by least squares from several starts.
#include <math.h>
#include <string.h>

#include "engine.h"

enum { SUPER_BLOCK = 256, TASK_VALUES = 64 * SUPER_BLOCK };

// Stores `value` as a half, and returns what a reader will get.
static float put_half(const trd_kernels *kernels, float value, uint8_t *out) {
  kernels->narrow(&value, TRD_FORMAT_F16, 1, out);
  kernels->widen(out, TRD_FORMAT_F16, 1, &value);
  return value;
}

static float inverse_of(float x) { return fabsf(x) > 1e-30F ? 1 / x : 0; }

// The nearest whole number in [low, high]; `low` for NaN.
INLINE float nearest(float x, float low, float high) {
  x = x > low ? x : low;
  return ((x < high ? x : high) + 0x1.8p23F) - 0x1.8p23F;
}

// The first value of the largest magnitude, with its sign. NaN wins, so that it is not lost.
static float extreme_of(const float *x, int count) {
  float extreme = 0;
  for (int i = 0; i < count; i++) {
    if (fabsf(x[i]) > fabsf(extreme) || isnan(x[i])) extreme = x[i];
  }
  return extreme;
}

// Q4_0, and Q5_0, which has the fifth bits of its codes before the nibbles.
static void encode_small_block(const trd_kernels *kernels, const float *x, int bits, uint8_t *out) {
  const float zero = (float)(1 << (bits - 1));
  const float d = extreme_of(x, 32) / -zero;
  const float inverse = inverse_of(d);
  put_half(kernels, d, out);
  uint8_t *nibbles = out + (bits == 5 ? 6 : 2);
  memset(out + 2, 0, (size_t)4 * bits);
  for (int i = 0; i < 32; i++) {
    const float exact = x[i] * inverse + (zero + 0.5F);
    const int code = (int)(exact < 2 * zero - 1 ? exact : 2 * zero - 1);
    nibbles[i % 16] |= (code & 15) << i / 16 * 4;
    if (bits == 5) out[2 + i / 8] |= code >> 4 << i % 8;
  }
}

// x is approximated by scale * code - min, with codes in [low, high].
typedef struct {
  float scale;
  float min;
} line;

typedef struct {
  const float *x;
  float importance[32];
  int count;
  float low;
  float high;
} group;

// Large weights matter more to a product than small ones, but none is negligible.
static group group_of(const float *x, int count, float low, float high) {
  group g = {x, {0}, count, low, high};
  float squares = 0;
  for (int i = 0; i < count; i++) squares += x[i] * x[i];
  const float typical = sqrtf(squares / (float)count);
  for (int i = 0; i < count; i++) g.importance[i] = typical + fabsf(x[i]);
  return g;
}

INLINE float code_of(const group *g, int i, float min, float inverse) {
  return nearest((g->x[i] + min) * inverse, g->low, g->high);
}

static float error_of(const group *g, line l) {
  const float inverse = inverse_of(l.scale);
  float error = 0;
  for (int i = 0; i < g->count; i++) {
    const float miss = l.scale * code_of(g, i, l.min, inverse) - l.min - g->x[i];
    error += g->importance[i] * miss * miss;
  }
  return error;
}

// The best line through the codes that `start` gives. The formats have no negative mins.
static line refit(const group *g, line start, bool with_min) {
  const float inverse = inverse_of(start.scale);
  float w = 0, q = 0, qq = 0, x = 0, qx = 0; // NOLINT(readability-isolate-declaration)
  for (int i = 0; i < g->count; i++) {
    const float code = code_of(g, i, start.min, inverse);
    w += g->importance[i];
    q += g->importance[i] * code;
    qq += g->importance[i] * code * code;
    x += g->importance[i] * g->x[i];
    qx += g->importance[i] * code * g->x[i];
  }
  const float determinant = w * qq - q * q;
  if (with_min && determinant > 0 && q * qx > qq * x) {
    return (line){(w * qx - q * x) / determinant, (q * qx - qq * x) / determinant};
  }
  return qq > 0 ? (line){qx / qq, 0} : start;
}

// Starts from lines that spread `range` over about `levels` codes.
static line fit(const group *g, float range, float levels, float min, bool with_min) {
  line best = {range / levels, min};
  float least = error_of(g, best);
  for (int attempt = -6; attempt <= 6; attempt++) {
    const line next = refit(g, (line){range / (levels + 0.17F * (float)attempt), min}, with_min);
    const float error = error_of(g, next);
    if (error < least) {
      least = error;
      best = next;
    }
  }
  return best;
}

// Rounds a line to multiples of `unit`, trying the neighbours too, and returns the multiples.
static line snap(const group *g, line exact, line unit, float low, float high) {
  const int reach = unit.min > 0;
  line best = {0, 0};
  float least = INFINITY;
  for (int s = -1; s <= 1; s++) {
    for (int m = -reach; m <= reach; m++) {
      const line whole = {nearest(exact.scale * inverse_of(unit.scale) + (float)s, low, high),
                          nearest(exact.min * inverse_of(unit.min) + (float)m, 0, high)};
      const float error = error_of(g, (line){whole.scale * unit.scale, whole.min * unit.min});
      if (error < least) {
        least = error;
        best = whole;
      }
    }
  }
  return best;
}

static void encode_q4_k(const trd_kernels *kernels, const float *x, uint8_t *out) {
  group groups[8];
  float scales[8];
  float mins[8];
  for (int j = 0; j < 8; j++, x += 32) {
    float least = 0;
    float most = x[0];
    for (int i = 0; i < 32; i++) {
      least = x[i] < least ? x[i] : least;
      most = x[i] > most || isnan(x[i]) ? x[i] : most;
    }
    groups[j] = group_of(x, 32, 0, 15);
    const line best = fit(&groups[j], most - least, 15, -least, true);
    scales[j] = best.scale;
    mins[j] = best.min;
  }
  const line unit = {put_half(kernels, extreme_of(scales, 8) / 63, out),
                     put_half(kernels, extreme_of(mins, 8) / 63, out + 2)};
  memset(out + 4, 0, 140);
  for (int j = 0; j < 8; j++) {
    const line whole = snap(&groups[j], (line){scales[j], mins[j]}, unit, 0, 63);
    const int scale = (int)whole.scale;
    const int min = (int)whole.min;
    out[4 + j % 4] |= j < 4 ? scale : scale >> 4 << 6;
    out[8 + j % 4] |= j < 4 ? min : min >> 4 << 6;
    if (j >= 4) out[8 + j] = (scale & 15) | (min & 15) << 4;
    const float inverse = inverse_of(whole.scale * unit.scale);
    for (int i = 0; i < 32; i++) {
      const int code = (int)code_of(&groups[j], i, whole.min * unit.min, inverse);
      out[16 + j / 2 * 32 + i] |= code << j % 2 * 4;
    }
  }
}

static void encode_q6_k(const trd_kernels *kernels, const float *x, uint8_t *out) {
  group groups[16];
  float scales[16];
  for (int j = 0; j < 16; j++, x += 16) {
    groups[j] = group_of(x, 16, -32, 31);
    scales[j] = fit(&groups[j], -extreme_of(x, 16), 32, 0, false).scale;
  }
  const line unit = {put_half(kernels, extreme_of(scales, 16) / -128, out + 208), 0};
  memset(out, 0, 192);
  for (int j = 0; j < 16; j++) {
    const float scale = snap(&groups[j], (line){scales[j], 0}, unit, -128, 127).scale;
    out[192 + j] = (uint8_t)(int)scale;
    const float inverse = inverse_of(scale * unit.scale);
    for (int i = 0, k = 16 * j; i < 16; i++, k++) {
      const int code = (int)code_of(&groups[j], i, 0, inverse) + 32;
      out[k / 128 * 64 + k % 64] |= (code & 15) << k % 128 / 64 * 4;
      out[128 + k / 128 * 32 + k % 32] |= code >> 4 << k % 128 / 32 * 2;
    }
  }
}

void trd_encode_blocks(const trd_kernels *kernels, const float *x, int count, int format,
                       uint8_t *out) {
  const trd_block_layout layout = BLOCK_LAYOUTS[format];
  if (layout.weights == 1 || format == TRD_FORMAT_Q8_0) {
    kernels->narrow(x, format, count, out);
    return;
  }
  for (int i = 0; i < count; i += layout.weights, out += layout.bytes) {
    if (format == TRD_FORMAT_Q4_0) encode_small_block(kernels, x + i, 4, out);
    if (format == TRD_FORMAT_Q5_0) encode_small_block(kernels, x + i, 5, out);
    if (format == TRD_FORMAT_Q4_K) encode_q4_k(kernels, x + i, out);
    if (format == TRD_FORMAT_Q6_K) encode_q6_k(kernels, x + i, out);
  }
}

typedef struct {
  const trd_kernels *kernels;
  const float *values;
  uint8_t *blocks;
  int64_t count;
  int format;
} encode_job;

static void encode_task(const void *argument, int index, int thread) {
  const encode_job *job = argument;
  const int64_t first = (int64_t)index * TASK_VALUES;
  const int64_t left = job->count - first;
  trd_encode_blocks(job->kernels, job->values + first, left < TASK_VALUES ? (int)left : TASK_VALUES,
                    job->format, job->blocks + index * column_bytes(job->format, TASK_VALUES));
}

int32_t trd_encode(trd_engine *engine, const float *values, int64_t count, int32_t format,
                   uint8_t *blocks) {
  const encode_job job = {engine->kernels, values, blocks, count, format};
  trd_pool_run(engine->pool, encode_task, &job, (int)((count + TASK_VALUES - 1) / TASK_VALUES));
  return TRD_STATUS_OK;
}
