// simd.h for AVX2 with FMA and F16C, and for the same with AVX-VNNI.
#include <immintrin.h>

#define FLOAT_ACCUMULATORS 12
#define TILE_PANELS 1
#ifndef KEEP_IN_REGISTER
// Stops the compiler from regrouping a chain of integer additions, which spills the whole tile.
#define KEEP_IN_REGISTER(v) __asm__ volatile("" : "+x"(v))
#endif

INLINE vf fused(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }

INLINE __m128i load_128(const void *from) { return _mm_loadu_si128((const __m128i *)from); }
INLINE vf load_f16(const uint8_t *from) { return _mm256_cvtph_ps(load_128(from)); }
INLINE vi load_u16(const uint8_t *from) { return (vi)_mm256_cvtepu16_epi32(load_128(from)); }
INLINE vi load_u8(const uint8_t *from) { return (vi)_mm256_cvtepu8_epi32(_mm_loadu_si64(from)); }

INLINE void store_f16(uint8_t *to, vf v) {
  _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

INLINE __m128i low_half(vi v) { return _mm256_castsi256_si128((__m256i)v); }
INLINE __m128i high_half(vi v) { return _mm256_extracti128_si256((__m256i)v, 1); }

INLINE void store_i8(uint8_t *to, vi v) {
  __m128i shorts = _mm_packs_epi32(low_half(v), high_half(v));
  _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}

INLINE vi larger_int(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }

INLINE int32_t max_lane(vi v) {
  __m128i m = _mm_max_epi32(low_half(v), high_half(v));
  m = _mm_max_epi32(m, _mm_shuffle_epi32(m, 0x4e));
  return _mm_cvtsi128_si32(_mm_max_epi32(m, _mm_shuffle_epi32(m, 0xb1)));
}

INLINE int32_t sum_lanes(vi v) {
  __m128i s = _mm_add_epi32(low_half(v), high_half(v));
  s = _mm_add_epi32(s, _mm_shuffle_epi32(s, 0x4e));
  return _mm_cvtsi128_si32(_mm_add_epi32(s, _mm_shuffle_epi32(s, 0xb1)));
}

INLINE vi lookup(const int8_t *table, vi v) {
  return (vi)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(table)), (__m256i)v);
}

INLINE vi dot_pairs(vi sum, vi a, vi b) {
  return sum + (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#ifdef TRD_VNNI
#define QUAD_DOT QUAD_DOT_UNSIGNED

INLINE vi dot_quads(vi sum, vi codes, vi x) {
  return (vi)_mm256_dpbusd_avx_epi32((__m256i)sum, (__m256i)codes, (__m256i)x);
}
#else
#define QUAD_DOT QUAD_DOT_PAIRED

INLINE vi dot_quads(vi sum, vi codes, vi x) {
  return (vi)((vh)sum + (vh)_mm256_maddubs_epi16((__m256i)codes, (__m256i)x));
}

INLINE vi shuffle_bytes(vi v, vh order) {
  return (vi)_mm256_shuffle_epi8((__m256i)v, (__m256i)order);
}

INLINE __m128i add_quads(vi v) { return _mm_add_epi32(low_half(v), high_half(v)); }

INLINE void store_split_quads(uint8_t *to, vi v) {
  __m128i shorts = _mm_packs_epi32(low_half(v), high_half(v));
  _mm_storeu_si128((__m128i *)to, _mm_shufflehi_epi16(_mm_shufflelo_epi16(shorts, 0xd8), 0xd8));
}
#endif
