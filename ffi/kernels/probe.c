// Loops that do nothing but read or multiply: the limits that benchmarks are set against.
#include "library.h"
#include "simd.h"

enum { ROUNDS = 1 << 21, STREAMS = 4 };

// Keeps the compiler from dropping a loop whose result nobody needs.
static void consume(vi v) {
  volatile int32_t sink = v[0];
  (void)sink;
}

static double read_memory(const uint8_t *memory, size_t bytes) {
  const size_t stream = bytes / STREAMS / 64 * 64;
  vi seen = {0};
  for (size_t at = 0; at < stream; at += 64) {
    UNROLL for (int s = 0; s < STREAMS; s++) {
      __builtin_prefetch(memory + s * stream + at + PREFETCH_BYTES);
      seen ^= load_int(memory + s * stream + at);
    }
  }
  consume(seen);
  return (double)stream * STREAMS;
}

static double multiply_floats(const uint8_t *memory) {
  const vf operand = load(memory);
  vf sums[FLOAT_ACCUMULATORS];
  UNROLL for (int i = 0; i < FLOAT_ACCUMULATORS; i++) sums[i] = splat((float)i);
  for (int round = 0; round < ROUNDS; round++) {
    UNROLL for (int i = 0; i < FLOAT_ACCUMULATORS; i++) sums[i] = fused(operand, operand, sums[i]);
  }
  UNROLL for (int i = 1; i < FLOAT_ACCUMULATORS; i++) sums[0] += sums[i];
  consume((vi)sums[0]);
  return (double)ROUNDS * FLOAT_ACCUMULATORS * LANES;
}

static double multiply_bytes(const uint8_t *memory) {
  enum { SUMS = QUAD_DOT == QUAD_DOT_PAIRED ? 4 : FLOAT_ACCUMULATORS };
  vi operand = load_int(memory);
  vi sums[SUMS];
  UNROLL for (int i = 0; i < SUMS; i++) sums[i] = splat_int(i);
  for (int round = 0; round < ROUNDS; round++) {
    UNROLL for (int repeat = 0; repeat < 4; repeat++) {
      UNROLL for (int i = 0; i < SUMS; i++) {
        vi sum = dot_quads(sums[i], operand, operand);
        KEEP_IN_REGISTER(operand);
        KEEP_IN_REGISTER(sum);
        sums[i] = sum;
      }
    }
  }
  UNROLL for (int i = 1; i < SUMS; i++) sums[0] ^= sums[i];
  consume(sums[0]);
  return (double)ROUNDS * 4 * SUMS * sizeof(vi);
}

double trd_probe_thread(int kind, const uint8_t *memory, size_t bytes) {
  if (kind == TRD_PROBE_READ) return read_memory(memory, bytes);
  return kind == TRD_PROBE_INT8 ? multiply_bytes(memory) : multiply_floats(memory);
}
