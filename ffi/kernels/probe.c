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
      __builtin_prefetch(memory + s * stream + at + 1024);
      seen ^= load_int(memory + s * stream + at);
    }
  }
  consume(seen);
  return (double)stream * STREAMS;
}

INLINE double multiply_add(bool integer, const uint8_t *memory) {
  vi sums[FLOAT_ACCUMULATORS];
  vi operand = load_int(memory);
  UNROLL for (int i = 0; i < FLOAT_ACCUMULATORS; i++) sums[i] = (vi)splat((float)i);
  for (int round = 0; round < ROUNDS; round++) {
    UNROLL for (int i = 0; i < FLOAT_ACCUMULATORS; i++) {
      KEEP_IN_REGISTER(operand);
      sums[i] = integer ? dot_quads(sums[i], operand, operand)
                        : (vi)fused((vf)operand, (vf)operand, (vf)sums[i]);
    }
  }
  UNROLL for (int i = 0; i < FLOAT_ACCUMULATORS; i++) consume(sums[i]);
  return (double)ROUNDS * FLOAT_ACCUMULATORS * LANES * (integer ? 4 : 1);
}

double trd_probe_thread(int kind, const uint8_t *memory, size_t bytes) {
  if (kind == TRD_PROBE_READ) return read_memory(memory, bytes);
  return kind == TRD_PROBE_INT8 ? multiply_add(true, memory) : multiply_add(false, memory);
}
