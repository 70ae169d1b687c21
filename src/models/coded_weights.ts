import { rowBytes } from "../formats/block_formats.ts";
import { OpenFile } from "../formats/files.ts";
import type { AnyCheckpoint, StoredTensor } from "../formats/types.ts";
import type { Coding, Linear, Matrix, Vector, WeightFormat } from "../graph/tensor.ts";
import { readValues, Weights } from "./weights.ts";

/** The format that holds each coding's numbers exactly, in about as many bytes. */
const FORMATS: Readonly<Record<Coding, WeightFormat>> = {
  int4_rows: "int4",
  signed_int4_rows: "q4_0",
  int8_rows: "q8_0",
  ternary_rows: "ternary",
};

/**
 * The weights of CLM and ternlight files, whose matrices are whole numbers with their scales apart.
 * Their readers have checked every shape.
 */
export class CodedWeights extends Weights {
  readonly #tensors: ReadonlyMap<string, StoredTensor>;
  readonly #quantizes: boolean;

  constructor(checkpoint: AnyCheckpoint, quantize?: WeightFormat) {
    super(checkpoint, undefined, quantize);
    this.#tensors = checkpoint.tensors;
    this.#quantizes = quantize !== undefined;
  }

  /**
   * CLM's 4-bit matrices, with one expert for each name. They cannot be quantized further, so
   * quantizing makes them meet int8 activations instead.
   */
  int4(
    names: readonly string[],
    { exact = false, taps = 1 }: { exact?: boolean; taps?: number } = {},
  ): Linear {
    const stored = (suffix: string) => names.map((name) => this.#tensors.get(name + suffix)!);
    const blocks = stored(".weight");
    const [{ shape: [columns, depth] }] = blocks;
    const joined = (parts: readonly StoredTensor[]): Vector => ({
      length: parts.length * columns,
      read: () => Float32Array.from(parts.flatMap((part) => [...readValues(part)])),
    });
    const bytes = 4 * columns;
    const scales = blocks.map((block) => ({
      ...block,
      type: "f32",
      offset: block.offset + block.bytes - bytes,
      bytes,
    }));
    const matrix = this.#coded(
      blocks,
      this.#quantizes && !exact && depth / taps % 32 === 0 ? "q4_0" : "int4",
      taps,
    );
    return { matrix, scale: joined(scales), bias: joined(stored(".bias")) };
  }

  /** A float linear from two inputs side by side to one output, as a linear for each input. */
  halves(name: string, depth: number): Linear[] {
    const { matrix, bias } = this.exactLinear(name, 1, 2 * depth);
    const [source] = matrix.sources;
    return [0, rowBytes(source.format, depth)].map((skipped) => ({
      matrix: { ...matrix, depth, sources: [{ ...source, offset: source.offset + skipped }] },
      bias: skipped ? undefined : bias,
    }));
  }

  ternary(name: string): Linear {
    const matrix = this.#coded([this.#tensors.get(`${name}.weight`)!]);
    const bias = this.has(`${name}.bias`) ? this.vector(`${name}.bias`, matrix.columns) : undefined;
    return { matrix, bias, divisor: this.vector(`${name}.scale`, 1).read()[0] };
  }

  /** Whether a ternary layer gives zeros whatever its input. */
  isSilent(name: string): boolean {
    return ["weight", "bias"].every((part) => {
      const stored = this.#tensors.get(`${name}.${part}`);
      if (!stored) return true;
      using file = OpenFile.open(stored.path);
      return file.read(stored.offset, stored.bytes).every((byte) => byte === 0);
    });
  }

  /** A table, and the scale of each of its entries unless they are floats. */
  scaledTable(name: string): [Matrix, Vector?] {
    const stored = this.#tensors.get(`${name}.weight`)!;
    const [rows, width] = stored.shape;
    if (stored.type === "f32") return [this.exactMatrix(name, rows, width)];
    return [this.#coded([stored]), this.vector(`${name}.scale`, rows)];
  }

  #coded(
    experts: readonly StoredTensor[],
    format = FORMATS[experts[0].type as Coding],
    taps = 1,
  ): Matrix {
    const [{ name, type, shape: [columns, depth] }] = experts;
    const sources = experts.flatMap(({ path, offset }) =>
      Array.from(
        { length: taps },
        (_, tap) => ({ path, offset, format, coding: type as Coding, tap: [tap, taps] as const }),
      )
    );
    return { name, format, columns, depth: depth / taps, taps, sources };
  }
}
