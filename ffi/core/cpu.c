// Which instruction sets this CPU has and the operating system has switched on.
#include "../layout.h"

#if defined(__x86_64__)
#include <cpuid.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

typedef struct {
  unsigned a, b, c, d;
} registers;

static registers identify(unsigned leaf, unsigned subleaf) {
  registers r = {0};
  __get_cpuid_count(leaf, subleaf, &r.a, &r.b, &r.c, &r.d);
  return r;
}

static bool has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

// Linux lets a process use the matrix registers only once it has asked, since they make every
// signal's frame larger.
static bool may_use_matrices(void) {
#ifdef __linux__
  enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
  return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
  return true;
#endif
}

static bool supports(int isa) {
  enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6, AVX_VNNI = 1 << 4, AVX512_VNNI = 1 << 11 };
  if (!has_all(identify(1, 0).c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return false;
  unsigned saved_state = 0;
  __asm__("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const registers extended = identify(7, 0);
  if (!has_all(saved_state, YMM_STATE) || !has_all(extended.b, bit_AVX2)) return false;
  if (isa == TRD_ISA_AVXVNNI) return extended.a >= 1 && has_all(identify(7, 1).a, AVX_VNNI);
  if (isa == TRD_ISA_AVX2) return true;
  const unsigned wide = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | 1U << 31 /* VL */;
  if (!has_all(saved_state, ZMM_STATE) || !has_all(extended.b, wide)) return false;
  if (isa == TRD_ISA_AVX512BW) return true;
  if (!has_all(extended.c, AVX512_VNNI)) return false;
  if (isa != TRD_ISA_AMX) return isa == TRD_ISA_AVX512;
  enum { TILE_STATE = 0x60000, AMX_TILE = 1 << 24, AMX_INT8 = 1 << 25 };
  return has_all(saved_state, TILE_STATE) && has_all(extended.d, AMX_TILE | AMX_INT8) &&
         may_use_matrices();
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static bool supports(int isa) {
  enum { DOT_PRODUCT = 1 << 20 };
  return isa == TRD_ISA_NEON && getauxval(AT_HWCAP) & DOT_PRODUCT;
}

#elif defined(__aarch64__) && defined(__APPLE__)
// Every Apple silicon Mac has the dot-product extension.
static bool supports(int isa) { return isa == TRD_ISA_NEON; }

#elif defined(__aarch64__) && defined(_WIN32)
#include <windows.h>

static bool supports(int isa) {
  enum { DOT_PRODUCT = 43 };
  return isa == TRD_ISA_NEON && IsProcessorFeaturePresent(DOT_PRODUCT);
}

#else
static bool supports(int isa) { return false; }
#endif

int32_t trd_cpu_supports(int32_t isa) { return isa == TRD_ISA_SCALAR || supports(isa); }
