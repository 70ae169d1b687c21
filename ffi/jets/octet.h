// Eight doubles, in as many registers as the instruction set needs for them.
#ifndef TRD_JETS_OCTET_H
#define TRD_JETS_OCTET_H

#include <string.h>

#include "vectors.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#if defined(TRD_AVX512)
#define LANES 8
#elif defined(TRD_AVX2)
#define LANES 4
#else
#define LANES 2
#endif
#define PARTS (OCTET / LANES)

#define UNROLLED(i, count) _Pragma("GCC unroll 8") for (size_t i = 0; (i) < (count); (i)++)

typedef double vd __attribute__((vector_size(8 * LANES)));
typedef struct {
  vd part[PARTS];
} octet;

// The first `count` lanes, of any number from below zero up, and zeros in the rest.
INLINE vd load_lanes(const double *from, int count) {
  vd v = {0};
  if (__builtin_constant_p(count) && count >= LANES) {
    memcpy(&v, from, sizeof v);
    return v;
  }
#if LANES == 8
  return (vd)_mm512_maskz_loadu_pd((1U << count) - 1, from);
#elif LANES == 4
  return _mm256_maskload_pd(from, (__m256i){0, 1, 2, 3} < count);
#else
  return (vd){count > 0 ? from[0] : 0, count > 1 ? from[1] : 0};
#endif
}

INLINE void stream_lanes(double *to, vd v) {
#if LANES == 8
  _mm512_stream_pd(to, v);
#elif LANES == 4
  _mm256_stream_pd(to, v);
#elif defined(__x86_64__)
  _mm_stream_pd(to, v);
#else
  // Arm cores notice a run of whole lines by themselves.
  memcpy(to, &v, sizeof v);
#endif
}

INLINE octet load(const double *from, int count) {
  octet v;
  UNROLLED(i, PARTS) v.part[i] = load_lanes(from + i * LANES, count - (int)i * LANES);
  return v;
}

INLINE void store(double *to, octet v, bool streaming) {
  UNROLLED(i, PARTS) {
    if (streaming) {
      stream_lanes(to + i * LANES, v.part[i]);
    } else {
      memcpy(to + i * LANES, &v.part[i], sizeof(vd));
    }
  }
}

INLINE octet scaled(double a, octet x) {
  UNROLLED(i, PARTS) x.part[i] *= a;
  return x;
}

INLINE octet times(octet x, octet y) {
  UNROLLED(i, PARTS) x.part[i] *= y.part[i];
  return x;
}

INLINE octet plus(octet x, octet y) {
  UNROLLED(i, PARTS) x.part[i] += y.part[i];
  return x;
}

// ((0 + 4) + (2 + 6)) + ((1 + 5) + (3 + 7))
INLINE double total(octet v) {
#if LANES == 8
  const __m256d four = _mm512_castpd512_pd256(v.part[0]) + _mm512_extractf64x4_pd(v.part[0], 1);
#elif LANES == 4
  const __m256d four = v.part[0] + v.part[1];
#endif
#if LANES == 2
  const vd two = (v.part[0] + v.part[2]) + (v.part[1] + v.part[3]);
#else
  const __m128d two = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);
#endif
  return two[0] + two[1];
}

#endif
