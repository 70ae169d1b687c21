/** How ggml stores a run of weights. A plain number type is a block of one. */
export interface BlockFormat {
  /** The type's number in a GGUF file. */
  readonly id: number;
  /** Weights in one block. */
  readonly weights: number;
  /** Bytes in one block. */
  readonly bytes: number;
}

/** Every ggml type, including those that Troodon cannot run, so that an error can name them. */
export const BLOCK_FORMATS: Readonly<Record<string, BlockFormat>> = {
  f32: { id: 0, weights: 1, bytes: 4 },
  f16: { id: 1, weights: 1, bytes: 2 },
  q4_0: { id: 2, weights: 32, bytes: 18 },
  q4_1: { id: 3, weights: 32, bytes: 20 },
  q5_0: { id: 6, weights: 32, bytes: 22 },
  q5_1: { id: 7, weights: 32, bytes: 24 },
  q8_0: { id: 8, weights: 32, bytes: 34 },
  q8_1: { id: 9, weights: 32, bytes: 36 },
  q2_k: { id: 10, weights: 256, bytes: 84 },
  q3_k: { id: 11, weights: 256, bytes: 110 },
  q4_k: { id: 12, weights: 256, bytes: 144 },
  q5_k: { id: 13, weights: 256, bytes: 176 },
  q6_k: { id: 14, weights: 256, bytes: 210 },
  q8_k: { id: 15, weights: 256, bytes: 292 },
  iq2_xxs: { id: 16, weights: 256, bytes: 66 },
  iq2_xs: { id: 17, weights: 256, bytes: 74 },
  iq3_xxs: { id: 18, weights: 256, bytes: 98 },
  iq1_s: { id: 19, weights: 256, bytes: 50 },
  iq4_nl: { id: 20, weights: 32, bytes: 18 },
  iq3_s: { id: 21, weights: 256, bytes: 110 },
  iq2_s: { id: 22, weights: 256, bytes: 82 },
  iq4_xs: { id: 23, weights: 256, bytes: 136 },
  i8: { id: 24, weights: 1, bytes: 1 },
  i16: { id: 25, weights: 1, bytes: 2 },
  i32: { id: 26, weights: 1, bytes: 4 },
  i64: { id: 27, weights: 1, bytes: 8 },
  f64: { id: 28, weights: 1, bytes: 8 },
  iq1_m: { id: 29, weights: 256, bytes: 56 },
  bf16: { id: 30, weights: 1, bytes: 2 },
  tq1_0: { id: 34, weights: 256, bytes: 54 },
  tq2_0: { id: 35, weights: 256, bytes: 66 },
  mxfp4: { id: 39, weights: 32, bytes: 17 },
  nvfp4: { id: 40, weights: 64, bytes: 36 },
  q1_0: { id: 41, weights: 128, bytes: 18 },
  q2_0: { id: 42, weights: 64, bytes: 18 },
};

/** The bytes that `weights` weights take, which must be a whole number of blocks. */
export function rowBytes(format: string, weights: number): number {
  return weights / BLOCK_FORMATS[format].weights * BLOCK_FORMATS[format].bytes;
}
