// What the integer tile needs where dot_quads sums in pairs of int16: on x86 without VNNI.
#ifndef TRD_PAIRED_H
#define TRD_PAIRED_H

#include "../kernels/simd.h"

#if QUAD_DOT == QUAD_DOT_PAIRED
// What dot_quads would add for codes that are all `code`, were each four lanes the bytes of an x.
INLINE int32_t paired_sum(vi v, int code) {
  const __m128i quad = add_quads(v);
  const __m128i pairs = _mm_madd_epi16(_mm_packs_epi32(quad, quad), _mm_set1_epi16((int16_t)code));
  return _mm_cvtsi128_si32(_mm_packs_epi32(pairs, pairs));
}

// Byte `index` of each lane as an int16, twice.
INLINE vi doubled_byte(vi v, int index, bool is_signed) {
  static const uint32_t FIRST_BYTES[16] = {0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12};
  // An order of 128 or more picks zero.
  const vh low = (vh)((vu)load_int(FIRST_BYTES) * 0x00010001 + 0x80008000) + (uint16_t)index;
  return is_signed ? (vi)((vs)shuffle_bytes(v, low << 8) >> 8) : shuffle_bytes(v, low);
}
#endif

#endif
