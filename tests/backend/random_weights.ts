import { BLOCK_FORMATS, rowBytes } from "../../src/formats/block_formats.ts";
import { SeededGenerator } from "../../src/sampling/generator.ts";
import { temporaryFolder } from "../support/extras.ts";

/** Where each format's half-precision scales lie in a block. */
const HALF_SCALES = {
  q8_0: [0],
  q4_0: [0],
  q4_1: [0, 2],
  q5_0: [0],
  q5_1: [0, 2],
  iq4_nl: [0],
  q2_k: [80, 82],
  q3_k: [108],
  q4_k: [0, 2],
  q5_k: [0, 2],
  q6_k: [208],
  iq4_xs: [0],
  tq1_0: [52],
  tq2_0: [64],
};

/** Seeded matrices and vectors. The matrices lie in files until it is disposed. */
export class RandomWeights {
  #folder = temporaryFolder();
  #files = 0;

  constructor(seed) {
    this.random = new SeededGenerator(seed);
  }

  values(count, spread = 1) {
    return Float32Array.from({ length: count }, () => (2 * this.random.next() - 1) * spread);
  }

  vector(length) {
    const values = this.values(length);
    return { length, read: () => values };
  }

  /** Random codes, or `fill` in every byte but the scales. */
  blocks(format, count, fill) {
    if (format === "f32") return this.values(count);
    if (format === "f16") return new Float16Array(this.values(count));
    if (format === "bf16") {
      return Uint16Array.from(new Uint32Array(this.values(count).buffer), (bits) => bits >>> 16);
    }
    const length = rowBytes(format, count);
    const bytes = Uint8Array.from({ length }, () => fill ?? 256 * this.random.next());
    const view = new DataView(bytes.buffer);
    for (let block = 0; block < length; block += BLOCK_FORMATS[format].bytes) {
      if (format === "mxfp4") bytes[block] = 120 + 8 * this.random.next();
      // Group scales of zero would hide an overflow of the least codes.
      if (format === "q6_k" && fill === 0) bytes.fill(127, block + 192, block + 208);
      for (const offset of HALF_SCALES[format] ?? []) {
        view.setFloat16(block + offset, this.values(1, 0.1)[0], true);
      }
    }
    return bytes;
  }

  /** A matrix with one expert for each typed array. */
  stored(format, columns, depth, ...experts) {
    const sources = experts.map(({ buffer, byteOffset, byteLength }) => {
      const path = `${this.#folder.path}/${this.#files++}`;
      Deno.writeFileSync(path, new Uint8Array(buffer, byteOffset, byteLength));
      return { path, offset: 0, format };
    });
    return { name: `${format} ${columns}×${depth}`, format, columns, depth, sources };
  }

  matrix(format, columns, depth, experts = 1) {
    const blocks = Array.from({ length: experts }, () => this.blocks(format, columns * depth));
    return this.stored(format, columns, depth, ...blocks);
  }

  [Symbol.dispose]() {
    this.#folder[Symbol.dispose]();
  }
}
