// simd.h for AVX-512 with BW, DQ and VL, and for the same with VNNI.
#include <immintrin.h>

#define FLOAT_ACCUMULATORS 24
#define TILE_PANELS 4
#ifndef KEEP_IN_REGISTER
// Stops the compiler from regrouping a chain of integer additions, which spills the whole tile.
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+v"(v))
#endif

INLINE vf fused(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }

INLINE __m128i load_128(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
INLINE __m256i load_256(const void *from) { return _mm256_loadu_si256((const __m256i *)from); }
INLINE vf load_f16(const uint8_t *from) { return _mm512_cvtph_ps(load_256(from)); }
INLINE vi load_u16(const uint8_t *from) { return (vi)_mm512_cvtepu16_epi32(load_256(from)); }
INLINE vi load_u8(const uint8_t *from) { return (vi)_mm512_cvtepu8_epi32(load_128(from)); }

INLINE void store_f16(uint8_t *to, vf v) {
  _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void store_i8(uint8_t *to, vi v) {
  _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)v));
}

INLINE vi larger_int(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE int32_t max_lane(vi v) { return _mm512_reduce_max_epi32((__m512i)v); }
INLINE int32_t sum_lanes(vi v) { return _mm512_reduce_add_epi32((__m512i)v); }

INLINE vi lookup(const int8_t *table, vi v) {
  return (vi)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(table)), (__m512i)v);
}

#ifdef TRD_VNNI
#define QUAD_DOT QUAD_DOT_UNSIGNED

INLINE vi dot_pairs(vi sum, vi a, vi b) {
  return (vi)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE vi dot_quads(vi sum, vi codes, vi x) {
  return (vi)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)codes, (__m512i)x);
}
#else
#define QUAD_DOT QUAD_DOT_PAIRED

INLINE vi dot_pairs(vi sum, vi a, vi b) {
  return sum + (vi)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

INLINE vi dot_quads(vi sum, vi codes, vi x) {
  return (vi)((vh)sum + (vh)_mm512_maddubs_epi16((__m512i)codes, (__m512i)x));
}

INLINE vi shuffle_bytes(vi v, vh order) {
  return (vi)_mm512_shuffle_epi8((__m512i)v, (__m512i)order);
}

INLINE __m128i add_quads(vi v) {
  const __m256i halves = _mm256_add_epi32(_mm512_castsi512_si256((__m512i)v),
                                          _mm512_extracti64x4_epi64((__m512i)v, 1));
  return _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
}

INLINE void store_split_quads(uint8_t *to, vi v) {
  _mm256_storeu_si256((__m256i *)to, _mm512_cvtepi32_epi16(_mm512_shuffle_epi32((__m512i)v, 0xd8)));
}
#endif
