// One unpacker for each quantized weight format. Every format is read as
//
//   weight = d * scale[group] * (code - zero) - dmin * min[group]
//
// Offsets are those of the GGUF block; layout.h explains why they still apply to a panel.
// This is C and C++ alike. What includes it supplies the vector types: see lanes.h.
#ifndef TRD_UNPACKERS_H
#define TRD_UNPACKERS_H

// One block of the LANES columns of a panel that start at `lane`.
typedef struct {
  const uint8_t *bytes;
  size_t lane;
} block;

typedef struct {
  int format;
  // The largest code, or SIGNED_BYTES.
  int max_code;
  int zero;
  // Weights that share a scale. In a block of 32 there is no scale, and every min is -1.
  int group;
  // The codes of weights 32 * span + 4 * quad onwards, four to a lane.
  vi (*codes)(block b, int span, int quad);
  vf (*d)(block b);
  vf (*dmin)(block b);
  // Of groups 4 * quad onwards, a byte each. Scales are signed, unless there are mins.
  vi (*scales)(block b, int quad);
  vi (*mins)(block b, int quad);
} unpacker;

enum { SIGNED_BYTES = -1 };

INLINE const uint8_t *field(block b, int offset, int size) {
  return b.bytes + (size_t)offset * TRD_PANEL_COLUMNS + b.lane * size;
}

// The part of a block from `offset` on. With it, what varies in an address is worked out once.
INLINE block from_byte(block b, int offset) {
  b.bytes += (size_t)offset * TRD_PANEL_COLUMNS;
  return b;
}

INLINE vi word(block b, int offset) { return load_int(field(b, offset, 4)); }
INLINE vf half(block b, int offset) { return load_f16(field(b, offset, 2)); }

// `count` bits of each byte, from bit `from` on, moved to bit `to`.
INLINE vi bits(vi bytes, int from, int count, int to) {
  uint32_t mask = ((1U << count) - 1) * 0x01010101U;
  if (IS_CONSTANT(from) && from < to) return (vi)((vu)bytes << (to - from) & mask << to);
  if (IS_CONSTANT(from)) return (vi)((vu)bytes >> (from - to) & mask << to);
  return (vi)(((vu)bytes >> from & mask) << to);
}

// A group's scale or min, out of its quad's.
INLINE vi of_group(vi quad, int group) { return (vi)((vu)quad << (24 - 8 * (group & 3))) >> 24; }

// Each byte, which is below 64, less 32.
INLINE vi less_32(vi bytes) { return (vi)(((vu)bytes + 0x60606060U) ^ 0x80808080U); }

// Sixteen bytes hold 32 codes: the low nibbles, then the high ones.
INLINE vi nibbles(block b, int offset, int quad) {
  return bits(word(b, offset + 4 * (quad % 4)), 4 * (quad / 4), 4, 0);
}

// Thirty-two bytes hold four spans of two-bit codes.
INLINE vi crumbs(block b, int offset, int span, int quad, int to) {
  return bits(word(from_byte(b, 32 * (span >> 2)), offset + 4 * quad), 2 * (span & 3), 2, to);
}

INLINE vf half_at_0(block b) { return half(b, 0); }
INLINE vf half_at_2(block b) { return half(b, 2); }

// ---- Blocks of 32 ----

INLINE vi q8_0_codes(block b, int span, int quad) { return word(b, 2 + 4 * quad); }
UNPACKER Q8_0 = {
    .format = TRD_FORMAT_Q8_0, .max_code = SIGNED_BYTES, .codes = q8_0_codes, .d = half_at_0};

INLINE vi q4_0_codes(block b, int span, int quad) { return nibbles(b, 2, quad); }
UNPACKER Q4_0 = {
    .format = TRD_FORMAT_Q4_0, .max_code = 15, .zero = 8, .codes = q4_0_codes, .d = half_at_0};

INLINE vi q4_1_codes(block b, int span, int quad) { return nibbles(b, 4, quad); }
UNPACKER Q4_1 = {.format = TRD_FORMAT_Q4_1,
                 .max_code = 15,
                 .codes = q4_1_codes,
                 .d = half_at_0,
                 .dmin = half_at_2};

INLINE vi q5_0_codes(block b, int span, int quad) {
  return nibbles(b, 6, quad) | bits(word(b, 2), quad, 1, 4);
}
UNPACKER Q5_0 = {
    .format = TRD_FORMAT_Q5_0, .max_code = 31, .zero = 16, .codes = q5_0_codes, .d = half_at_0};

INLINE vi q5_1_codes(block b, int span, int quad) {
  return nibbles(b, 8, quad) | bits(word(b, 4), quad, 1, 4);
}
UNPACKER Q5_1 = {.format = TRD_FORMAT_Q5_1,
                 .max_code = 31,
                 .codes = q5_1_codes,
                 .d = half_at_0,
                 .dmin = half_at_2};

static const int8_t IQ4_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};
INLINE vi iq4_nl_codes(block b, int span, int quad) {
  return lookup(IQ4_LEVELS, nibbles(b, 2, quad));
}
UNPACKER IQ4_NL = {
    .format = TRD_FORMAT_IQ4_NL, .max_code = SIGNED_BYTES, .codes = iq4_nl_codes, .d = half_at_0};

// Twice the E2M1 values, plus 12.
static const int8_t FP4_LEVELS[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};
INLINE vi mxfp4_codes(block b, int span, int quad) {
  return lookup(FP4_LEVELS, nibbles(b, 1, quad));
}
// 2^(e - 128), which is subnormal for the two least e.
INLINE vf mxfp4_d(block b) {
  vu e = (vu)load_u8(field(b, 0, 1));
  return choose(e < 2, from_bits((e + 1) << 21), from_bits((e - 1) << 23));
}
UNPACKER MXFP4 = {
    .format = TRD_FORMAT_MXFP4, .max_code = 24, .zero = 12, .codes = mxfp4_codes, .d = mxfp4_d};

// ---- Super-blocks of 256 ----

INLINE vi q2_k_codes(block b, int span, int quad) { return crumbs(b, 16, span, quad, 0); }
INLINE vi q2_k_scales(block b, int quad) { return bits(word(b, 4 * quad), 0, 4, 0); }
INLINE vi q2_k_mins(block b, int quad) { return bits(word(b, 4 * quad), 4, 4, 0); }
INLINE vf q2_k_d(block b) { return half(b, 80); }
INLINE vf q2_k_dmin(block b) { return half(b, 82); }
UNPACKER Q2_K = {.format = TRD_FORMAT_Q2_K,
                 .max_code = 3,
                 .group = 16,
                 .codes = q2_k_codes,
                 .d = q2_k_d,
                 .dmin = q2_k_dmin,
                 .scales = q2_k_scales,
                 .mins = q2_k_mins};

INLINE vi q3_k_codes(block b, int span, int quad) {
  return crumbs(b, 32, span, quad, 0) | bits(word(b, 4 * quad), span, 1, 2);
}
INLINE vi q3_k_scales(block b, int quad) {
  const vi low = bits(word(b, 96 + 4 * (quad & 1)), 4 * (quad >> 1), 4, 0);
  return less_32(low | bits(word(b, 104), 2 * quad, 2, 4));
}
INLINE vf q3_k_d(block b) { return half(b, 108); }
UNPACKER Q3_K = {.format = TRD_FORMAT_Q3_K,
                 .max_code = 7,
                 .zero = 4,
                 .group = 16,
                 .codes = q3_k_codes,
                 .d = q3_k_d,
                 .scales = q3_k_scales};

// Twelve bytes hold eight six-bit scales (`which` is 0) and as many mins (1).
INLINE vi six_bits(block b, int quad, int which) {
  const vi first = word(b, 4 + 4 * which);
  if (quad == 0) return bits(first, 0, 6, 0);
  return bits(word(b, 12), 4 * which, 4, 0) | bits(first, 6, 2, 4);
}
INLINE vi q4_k_scales(block b, int quad) { return six_bits(b, quad, 0); }
INLINE vi q4_k_mins(block b, int quad) { return six_bits(b, quad, 1); }
// This is not GGUF's layout: see pair_nibbles.
INLINE vi paired_nibbles(block b, int offset, int span, int quad) {
  return bits(word(from_byte(b, 16 * span), offset + 4 * (quad / 2)), 4 * (quad % 2), 4, 0);
}
INLINE vi q4_k_codes(block b, int span, int quad) { return paired_nibbles(b, 16, span, quad); }
UNPACKER Q4_K = {.format = TRD_FORMAT_Q4_K,
                 .max_code = 15,
                 .group = 32,
                 .codes = q4_k_codes,
                 .d = half_at_0,
                 .dmin = half_at_2,
                 .scales = q4_k_scales,
                 .mins = q4_k_mins};

INLINE vi q5_k_codes(block b, int span, int quad) {
  return paired_nibbles(b, 48, span, quad) | bits(word(b, 16 + 4 * quad), span, 1, 4);
}
UNPACKER Q5_K = {.format = TRD_FORMAT_Q5_K,
                 .max_code = 31,
                 .group = 32,
                 .codes = q5_k_codes,
                 .d = half_at_0,
                 .dmin = half_at_2,
                 .scales = q4_k_scales,
                 .mins = q4_k_mins};

// This is not GGUF's layout: see pack_six_bits. A GPU's lanes differ in `quad`, so it has no
// branch.
INLINE vi q6_k_codes(block b, int span, int quad) {
  const bool is_spread = quad % 4 == 3;
  vi codes = {0};
  UNROLL for (int i = 0; i < 3; i++) {
    const vi bytes = word(from_byte(b, 24 * span), 18 + quad / 4 * 12 + 4 * i);
    codes ^= bits(bytes, is_spread ? 6 - 2 * i : 0, is_spread || i == quad % 4 ? 6 : 0, 0);
  }
  return codes;
}
INLINE vi q6_k_scales(block b, int quad) { return word(b, 2 + 4 * quad); }
UNPACKER Q6_K = {.format = TRD_FORMAT_Q6_K,
                 .max_code = 63,
                 .zero = 32,
                 .group = 16,
                 .codes = q6_k_codes,
                 .d = half_at_0,
                 .scales = q6_k_scales};

INLINE vi iq4_xs_codes(block b, int span, int quad) {
  return lookup(IQ4_LEVELS, nibbles(from_byte(b, 16 * span), 8, quad));
}
// The four fields of `count` bits from bit `from` on, a byte each.
INLINE vi spread(vi fields, int from, int count) {
  const vu four = (vu)fields >> from & ((1U << 4 * count) - 1);
  const vu pairs = (four | four << (16 - 2 * count)) & ((1U << 2 * count) - 1) * 0x00010001U;
  return bits((vi)(pairs | pairs << (8 - count)), 0, count, 0);
}
INLINE vi iq4_xs_scales(block b, int quad) {
  const vi high = spread(load_u16(field(b, 2, 2)), 8 * quad, 2);
  return less_32(spread(word(b, 4), 16 * quad, 4) | high << 4);
}
UNPACKER IQ4_XS = {.format = TRD_FORMAT_IQ4_XS,
                   .max_code = SIGNED_BYTES,
                   .group = 32,
                   .codes = iq4_xs_codes,
                   .d = half_at_0,
                   .scales = iq4_xs_scales};

// A byte is a base-3 fraction of 256. Multiplying by 3^digit, the bytes of this constant, brings
// that digit to the front.
INLINE vi trits(vi bytes, int digit) {
  const uint16_t power = 0x511b090301ULL >> 8 * digit & 0xff;
  vh even = ((vh)bytes * power & 0xff) * 3 >> 8;
  vh odd = (((vh)bytes >> 8) * power & 0xff) * 3 & 0xff00;
  return (vi)(even | odd);
}
// Runs of 32, 16 and 4 bytes hold 5, 5 and 4 digits each.
INLINE vi tq1_0_codes(block b, int span, int quad) {
  if (span < 5) return trits(word(b, 4 * quad), span);
  if (span < 7 || quad < 4) return trits(word(b, 32 + 4 * (quad % 4)), 2 * (span - 5) + quad / 4);
  return trits(word(b, 48), quad % 4);
}
INLINE vf tq1_0_d(block b) { return half(b, 52); }
UNPACKER TQ1_0 = {
    .format = TRD_FORMAT_TQ1_0, .max_code = 2, .zero = 1, .codes = tq1_0_codes, .d = tq1_0_d};

INLINE vi tq2_0_codes(block b, int span, int quad) { return crumbs(b, 0, span, quad, 0); }
INLINE vf tq2_0_d(block b) { return half(b, 64); }
UNPACKER TQ2_0 = {
    .format = TRD_FORMAT_TQ2_0, .max_code = 3, .zero = 1, .codes = tq2_0_codes, .d = tq2_0_d};

// ---- BitLinear ----

// With every scale at 1, the float32 sum of the blocks is the exact integer.
INLINE vf one(block b) { return splat(1); }
UNPACKER TERNARY = {
    .format = TRD_FORMAT_TERNARY, .max_code = 3, .zero = 1, .codes = tq2_0_codes, .d = one};

#endif
