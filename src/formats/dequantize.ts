// The value of every weight in every format that Troodon runs, written for clarity, not speed.
// This is the specification that the native unpackers are tested against.
import { BLOCK_FORMATS } from "./block_formats.ts";

/** Weight `i` of a block. */
type Decoder = (block: Block, i: number) => number;

class Block {
  at = 0;
  constructor(readonly view: DataView) {}

  half(offset: number): number {
    return this.view.getFloat16(this.at + offset, true);
  }

  signed(offset: number): number {
    return this.view.getInt8(this.at + offset);
  }

  /** Field `i` of `bits` bits, where each run of `run` bytes gives its lowest fields first. */
  field(offset: number, i: number, bits: number, run: number): number {
    const perRun = run * 8 / bits;
    const byte = this.view.getUint8(this.at + offset + Math.floor(i / perRun) * run + i % run);
    return byte >> Math.floor(i % perRun / run) * bits & (1 << bits) - 1;
  }
}

const IQ4_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const TWICE_FP4 = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
const WORD = new DataView(new ArrayBuffer(4));

/** Q4_K and Q5_K: eight groups, each with a six-bit scale and a six-bit min. */
function scaledWithMin(b: Block, i: number, code: number): number {
  const group = i >> 5;
  const [scale, min] = [0, 1].map((which) => {
    const shared = b.field(4 + 4 * which, group % 4, 8, 1);
    return group < 4 ? shared & 63 : b.field(8 + group, which, 4, 1) | shared >> 6 << 4;
  });
  return b.half(0) * scale * code - b.half(2) * min;
}

/** TQ1_0: runs of 32, 16 and 4 bytes, each byte a fraction of 256 in base 3. */
function trit(b: Block, i: number): number {
  const [offset, run, index] = i < 160
    ? [0, 32, i]
    : i < 240
    ? [32, 16, i - 160]
    : [48, 4, i - 240];
  return (b.field(offset, index % run, 8, 1) * 3 ** Math.floor(index / run) & 255) * 3 >> 8;
}

const DECODERS: Readonly<Record<string, Decoder>> = {
  f16: (b) => b.half(0),
  bf16: (b) => {
    WORD.setUint16(0, b.view.getUint16(b.at, true));
    return WORD.getFloat32(0);
  },
  q8_0: (b, i) => b.half(0) * b.signed(2 + i),
  q4_0: (b, i) => b.half(0) * (b.field(2, i, 4, 16) - 8),
  q4_1: (b, i) => b.half(0) * b.field(4, i, 4, 16) + b.half(2),
  q5_0: (b, i) => b.half(0) * (b.field(6, i, 4, 16) + 16 * b.field(2, i, 1, 1) - 16),
  q5_1: (b, i) => b.half(0) * (b.field(8, i, 4, 16) + 16 * b.field(4, i, 1, 1)) + b.half(2),
  iq4_nl: (b, i) => b.half(0) * IQ4_LEVELS[b.field(2, i, 4, 16)],
  mxfp4: (b, i) => 2 ** (b.field(0, 0, 8, 1) - 128) * TWICE_FP4[b.field(1, i, 4, 16)],
  q2_k: (b, i) =>
    b.half(80) * b.field(i >> 4, 0, 4, 1) * b.field(16, i, 2, 32) -
    b.half(82) * b.field(i >> 4, 1, 4, 1),
  q3_k: (b, i) =>
    b.half(108) * (b.field(96, i >> 4, 4, 8) + 16 * b.field(104, i >> 4, 2, 4) - 32) *
    (b.field(32, i, 2, 32) + 4 * b.field(0, i, 1, 32) - 4),
  q4_k: (b, i) => scaledWithMin(b, i, b.field(16, i, 4, 32)),
  q5_k: (b, i) => scaledWithMin(b, i, b.field(48, i, 4, 32) + 16 * b.field(16, i, 1, 32)),
  q6_k: (b, i) =>
    b.half(208) * b.signed(192 + (i >> 4)) *
    (b.field(0, i, 4, 64) + 16 * b.field(128, i, 2, 32) - 32),
  iq4_xs: (b, i) =>
    b.half(0) * (b.field(4, i >> 5, 4, 1) + 16 * b.field(2, i >> 5, 2, 1) - 32) *
    IQ4_LEVELS[b.field(8, i, 4, 16)],
  tq1_0: (b, i) => b.half(52) * (trit(b, i) - 1),
  tq2_0: (b, i) => b.half(64) * (b.field(0, i, 2, 32) - 1),
};

/** The values of whole blocks of a format that Troodon runs. */
export function dequantize(bytes: Uint8Array, format: string): Float32Array {
  if (format === "f32") return new Float32Array(bytes.slice().buffer);
  const decode = DECODERS[format];
  const { weights, bytes: size } = BLOCK_FORMATS[format];
  const block = new Block(new DataView(bytes.buffer, bytes.byteOffset, bytes.length));
  const values = new Float32Array(bytes.length / size * weights);
  for (let first = 0; first < values.length; first += weights, block.at += size) {
    for (let i = 0; i < weights; i++) values[first + i] = decode(block, i);
  }
  return values;
}
