// AVX-VNNI, AVX-512 and AMX on a CPU with only AVX2: SIMDe's, and here what SIMDe 0.7 lacks.
#include <immintrin.h>

#define SIMDE_NO_INLINE
// No register holds an emulated vector.
#define KEEP_IN_REGISTER(v) (void)(v)
#ifdef TRD_AVX2
#include <simde/x86/avx512/dpbusd.h>
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#else
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef int32_t emulated_ints __attribute__((vector_size(64)));

// Each lane of the result is `expression` of its index `i`.
#define EACH_LANE(type, expression)                                                                \
  ({                                                                                               \
    type lanes __attribute__((vector_size(16 * sizeof(type))));                                    \
    for (int i = 0; i < 16; i++) lanes[i] = (type)(expression);                                    \
    lanes;                                                                                         \
  })

static int32_t emulated_max(emulated_ints v) {
  for (int i = 1; i < 16; i++) v[0] = v[i] > v[0] ? v[i] : v[0];
  return v[0];
}

static int32_t emulated_sum(emulated_ints v) {
  for (int i = 1; i < 16; i++) v[0] += v[i];
  return v[0];
}

static simde__m512d emulated_load(unsigned mask, const double *from) {
  double lanes[8];
  for (int i = 0; i < 8; i++) lanes[i] = mask >> i & 1 ? from[i] : 0;
  return simde_mm512_loadu_pd(lanes);
}

#define _mm512_maskz_loadu_pd(mask, from) emulated_load(mask, from)
#define _mm512_stream_pd(to, v) simde_mm512_store_pd(to, v)
#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b) simde_mm512_madd_epi16(a, b)
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(v, mode) (__m256i) EACH_LANE(uint16_t, _cvtss_sh((v)[i], mode))
#define _mm512_cvtph_ps(v) EACH_LANE(float, _cvtsh_ss(((__v16hu)(v))[i]))
#define _mm512_cvtepu16_epi32(v) EACH_LANE(int32_t, ((__v16hu)(v))[i])
#define _mm512_cvtepu8_epi32(v) EACH_LANE(int32_t, ((__v16qu)(v))[i])
#define _mm512_cvtepi32_epi8(v) (__m128i) EACH_LANE(int8_t, ((emulated_ints)(v))[i])
#define _mm512_cvtepi32_epi16(v) (__m256i) EACH_LANE(int16_t, ((emulated_ints)(v))[i])
#define _mm512_shuffle_epi32(v, order)                                                             \
  EACH_LANE(int32_t, ((emulated_ints)(v))[i / 4 * 4 + ((order) >> i % 4 * 2 & 3)])
#define _mm512_reduce_max_epi32(v) emulated_max((emulated_ints)(v))
#define _mm512_reduce_add_epi32(v) emulated_sum((emulated_ints)(v))
#endif

#ifdef TRD_AMX
#include <string.h>

#define TRD_EMULATED_AMX
static _Thread_local struct {
  uint8_t palette, reserved[15];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} shaped;
static _Thread_local int32_t matrices[8][16][16];

// The real instructions fault on registers without a shape, or with shapes that do not fit.
#define REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())
#define EACH_MATRIX_ROW(n)                                                                         \
  REQUIRE(shaped.palette == 1);                                                                    \
  for (int row = 0; row < shaped.rows[n]; row++)

static void emulated_dot(int is_signed, int n, int x, int w) {
  REQUIRE(shaped.row_bytes[x] == 4 * shaped.rows[w]);
  EACH_MATRIX_ROW(n) for (int column = 0; column < 16; column++) {
    for (int k = 0; k < shaped.row_bytes[x]; k++) {
      const uint8_t weight = matrices[w][k / 4][column] >> 8 * (k % 4);
      const int8_t activation = (int8_t)(matrices[x][row][k / 4] >> 8 * (k % 4));
      matrices[n][row][column] += activation * (is_signed ? (int8_t)weight : weight);
    }
  }
}

#define SHAPE_MATRICES(shapes) memcpy(&shaped, &(shapes), sizeof shaped)
#define RELEASE_MATRICES() (shaped.palette = 0)
#define ZERO_MATRIX(n) memset(matrices[n], 0, sizeof matrices[n])
#define LOAD_MATRIX(n, from, stride)                                                               \
  ({                                                                                               \
    EACH_MATRIX_ROW(n)                                                                             \
    memcpy(matrices[n][row], (const char *)(from) + row * (stride), shaped.row_bytes[n]);          \
  })
#define STORE_MATRIX(n, to) ({ EACH_MATRIX_ROW(n) memcpy((to) + row, matrices[n][row], 64); })
#define DOT_MATRIX(name, n, x, w) emulated_dot(!strcmp(#name, "tdpbssd"), n, x, w)
#endif
