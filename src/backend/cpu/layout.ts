// Sizes in native memory, as ffi/layout.h lays things out. None of this needs the library.
import { LIMIT } from "../../../ffi/bindings.ts";
import { BLOCK_FORMATS, rowBytes } from "../../formats/block_formats.ts";
import { type CacheType, PAGE_TOKENS } from "../../graph/executor.ts";
import { planMemory, type StepLimits } from "../../graph/memory_plan.ts";
import type { Program } from "../../graph/program.ts";
import type { KvLayer, Matrix, WeightFormat } from "../../graph/tensor.ts";

function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

function sum(values: readonly number[]): number {
  return values.reduce((a, b) => a + b, 0);
}

/** Bytes of one column in memory. */
export function columnBytes(format: WeightFormat, depth: number): number {
  if (format === "ternary") return roundUp(depth, 128) / 4;
  const blocks = format === "int4" ? "q4_0" : format;
  return rowBytes(blocks, roundUp(depth, BLOCK_FORMATS[blocks].weights));
}

/** Bytes of one expert's panels. */
export function expertBytes({ format, columns, depth }: Matrix): number {
  return roundUp(columns, LIMIT.strip_columns) * columnBytes(format, depth);
}

export function weightBytes({ matrices }: Program): number {
  return sum(matrices.map((matrix) => expertBytes(matrix) * (matrix.sources.length || 1)));
}

/** Bytes of one layer's keys and values in a page. */
export function layerBytes({ heads, headWidth }: KvLayer, type: CacheType): number {
  return 2 * heads * PAGE_TOKENS * rowBytes(type, roundUp(headWidth, LIMIT.panel_columns));
}

export function pageBytes({ tables }: Program, type: CacheType): number[] {
  return tables.map(({ layers }) => sum(layers.map((layer) => layerBytes(layer, type))));
}

/** The most memory that a model takes, in bytes, while one sequence fills its context. */
export interface MemoryNeed {
  readonly weights: number;
  readonly activations: number;
  readonly cache: number;
}

export function memoryNeed(
  program: Program,
  limits: StepLimits,
  type: CacheType,
  context: number,
): MemoryNeed {
  const cache = pageBytes(program, type).map((bytes, table) => {
    const { window } = program.tables[table];
    // A sliding layer holds its window and the rows of a step, between two partly used pages.
    const held = window ? Math.min(context, window + limits.rows + 2 * PAGE_TOKENS) : context;
    return bytes * Math.ceil(held / PAGE_TOKENS);
  });
  const activations = planMemory(program, limits).bytes;
  return { weights: weightBytes(program), activations, cache: sum(cache) };
}
