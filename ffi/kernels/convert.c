// Conversions between float32 and stored formats that are on the path to the first token.
#include "library.h"
#include "vector_math.h"

INLINE void widen(const uint8_t *stored, int format, int count, float *out) {
  int i = 0;
  for (; i + LANES <= count; i += LANES) {
    store(out + i, load_float(format, stored + column_bytes(format, i)));
  }
  uint8_t tail[sizeof(vf)] = {0};
  memcpy(tail, stored + column_bytes(format, i), column_bytes(format, count - i));
  store_some(out + i, count - i, load_float(format, tail));
}

void trd_widen(const uint8_t *stored, int format, int count, float *out) {
  if (format == TRD_FORMAT_F32) memcpy(out, stored, sizeof(float) * count);
  if (format == TRD_FORMAT_F16) widen(stored, TRD_FORMAT_F16, count, out);
  if (format == TRD_FORMAT_BF16) widen(stored, TRD_FORMAT_BF16, count, out);
}

static void narrow_to_f16(const float *x, int count, uint8_t *stored) {
  for (; count >= LANES; count -= LANES, x += LANES, stored += sizeof(vf) / 2) {
    store_f16(stored, load(x));
  }
  uint8_t tail[sizeof(vf) / 2];
  store_f16(tail, load_some(x, count, 0));
  memcpy(stored, tail, (size_t)2 * count);
}

// As ggml has it: d = max|x| / 127, and code = x * (1 / d) with halves rounded away from zero.
static void narrow_to_q8_0(const float *x, int count, uint8_t *stored) {
  for (; count > 0; count -= 32, x += 32, stored += 34) {
    const float d = largest_magnitude(x, 32) / 127;
    const vi usable = splat_int(d > 1e-30F && d <= 0x1.fffffep127F ? -1 : 0);
    const vf inverse = 1 / splat(d);
    uint8_t halves[sizeof(vf) / 2];
    store_f16(halves, splat(d));
    memcpy(stored, halves, 2);
    UNROLL for (int i = 0; i < 32; i += LANES) {
      store_i8(stored + 2 + i, round_away((vf)((vi)(load(x + i) * inverse) & usable)));
    }
  }
}

void trd_narrow(const float *x, int format, int count, uint8_t *stored) {
  if (format == TRD_FORMAT_F32) memcpy(stored, x, sizeof(float) * count);
  if (format == TRD_FORMAT_F16) narrow_to_f16(x, count, stored);
  if (format == TRD_FORMAT_Q8_0) narrow_to_q8_0(x, count, stored);
}
