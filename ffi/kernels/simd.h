// The vector types that every kernel is written in. Arithmetic, shifts and comparisons are the
// compiler's vector operators; an instruction set supplies only the functions listed here.
//
//   fused(a, b, c)             a * b + c, rounded once
//   load_f16, store_f16        to and from half precision, ties to even
//   load_u16, load_u8          zero-extending loads
//   store_i8(p, v)             the low byte of each lane; lanes are within -128..127
//   larger_int(a, b)           of each two int32 lanes
//   max_lane, sum_lanes        across the int32 lanes
//   lookup(table, v)           table[b] for each byte b of v, which is below 16
//   dot_pairs(sum, a, b)       sum + the dot product of each lane's two int16
//   dot_quads(sum, codes, x)   sum + the dot product of each lane's four bytes; x is signed
//
// dot_quads comes in three kinds, which QUAD_DOT names. Codes below 64 suit all of them.
// The paired kind comes with three more functions:
//
//   shuffle_bytes(v, order)    the bytes that `order` picks, within each 16
//   add_quads(v)               the sum of each four lanes, as a vector of four
//   store_split_quads(p, v)    each four lanes as int16 in the order 0, 2, 1, 3
#ifndef TRD_SIMD_H
#define TRD_SIMD_H

#include <string.h>

#include "../kernels.h"

// Signed codes, an int32 sum.
#define QUAD_DOT_SIGNED 0
// Unsigned codes, an int32 sum.
#define QUAD_DOT_UNSIGNED 1
// Unsigned codes, and a sum that is a pair of int16. It wraps, so only its last value must fit.
#define QUAD_DOT_PAIRED 2

#if defined(TRD_AVX512)
#define LANES 16
#elif defined(TRD_AVX2)
#define LANES 8
#else
#define LANES 4
#endif
#define PANEL_VECTORS (TRD_PANEL_COLUMNS / LANES)

// How far ahead each of four streams is fetched: enough to cover memory's latency at full speed.
enum { PREFETCH_BYTES = 2048 };

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));
typedef int16_t vs __attribute__((vector_size(4 * LANES)));
typedef uint16_t vh __attribute__((vector_size(4 * LANES)));

#if LANES == 4 && !defined(TRD_NEON)
// Plain C calls a function for each product, so unrolling would only slow its build.
#define UNROLL
#define ROLLED
#elif defined(__clang__)
#define UNROLL _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#define ROLLED _Pragma("GCC unroll 1")
#endif

#if defined(TRD_AVX512)
#include "simd_avx512.h"
#elif defined(TRD_AVX2)
#include "simd_avx2.h"
#elif defined(TRD_NEON)
#include "simd_neon.h"
#else
#include "simd_scalar.h"
#endif

// Stops the compiler from holding what `pointer` points to in registers across this line.
#define KEEP_IN_MEMORY(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

INLINE vi splat_int(int32_t value) { return (vi){0} + value; }
// Subtracting zero keeps the sign of -0, so it folds away where adding zero could not.
INLINE vf splat(float value) { return value - (vf){0}; }

INLINE vi load_int(const void *from) {
  // After a memcpy, gcc would not make the load an operand of the next instruction.
  typedef vi unaligned __attribute__((aligned(1), may_alias));
  return *(const unaligned *)from;
}

INLINE vi splat_word(const void *from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return splat_int(word);
}

INLINE vf load(const void *from) { return (vf)load_int(from); }
INLINE void store(void *to, vf v) { memcpy(to, &v, sizeof v); }

// The first `count` lanes, of any number from zero up, and `fill` in the rest.
INLINE vf load_some(const float *from, int count, float fill) {
  if (count >= LANES) return load(from);
  float lanes[LANES];
  for (int i = 0; i < LANES; i++) lanes[i] = i < count ? from[i] : fill;
  return load(lanes);
}

INLINE void store_some(float *to, int count, vf v) {
  if (count >= LANES) {
    store(to, v);
    return;
  }
  float lanes[LANES];
  store(lanes, v);
  for (int i = 0; i < count; i++) to[i] = lanes[i];
}

INLINE vf load_float(int format, const uint8_t *from) {
  if (format == TRD_FORMAT_F16) return load_f16(from);
  if (format == TRD_FORMAT_BF16) return (vf)((vu)load_u16(from) << 16);
  return load(from);
}

INLINE vi choose_int(vi mask, vi yes, vi no) { return (mask & yes) | (~mask & no); }
INLINE vf choose(vi mask, vf yes, vf no) { return (vf)choose_int(mask, (vi)yes, (vi)no); }
INLINE vf to_float(vi v) { return __builtin_convertvector(v, vf); }

#endif
