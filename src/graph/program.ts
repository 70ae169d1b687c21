import { fuseMaps, fuseMatmuls, narrowToOutputs } from "./passes.ts";
import {
  type KvLayer,
  type Matrix,
  needsWholeSequences,
  type Operation,
  type Tensor,
} from "./tensor.ts";

/** One op of a program. A fused matmul has a result for each of its targets. */
export interface Instruction {
  readonly op: Operation;
  readonly inputs: readonly Tensor[];
  readonly results: readonly Tensor[];
  /** It has a row for each output of the step, and not for each token. */
  readonly onOutputs: boolean;
}

/** Layers with the same window share their pages, and so one page table. */
export interface CacheTable {
  readonly window: number;
  readonly layers: readonly KvLayer[];
}

/** A model as a flat list of ops. */
export interface Program {
  readonly instructions: readonly Instruction[];
  /** Holds a row for each output of the step. */
  readonly result: Tensor;
  readonly matrices: readonly Matrix[];
  readonly tables: readonly CacheTable[];
  /** Each segment must be a whole sequence, with all its outputs. Nothing is cached. */
  readonly wholeSequences: boolean;
}

function trace(result: Tensor): Instruction[] {
  const reached = new Set([result]);
  for (const { inputs } of reached) for (const input of inputs) reached.add(input);
  return [...reached].sort((a, b) => a.serial - b.serial)
    .map((made) => ({ op: made.op, inputs: made.inputs, results: [made], onOutputs: false }));
}

function matricesOf({ op }: Instruction): Matrix[] {
  if (op.kind === "gather") {
    const { computedBy } = op.table;
    return [...computedBy ? compile(computedBy).matrices : [], op.table];
  }
  return op.kind === "matmul" ? op.targets.map(({ matrix }) => matrix) : [];
}

/** The matrix of every product, as often as it is used. */
export function multipliedMatrices({ instructions }: Program): Matrix[] {
  return instructions.filter(({ op }) => op.kind === "matmul").flatMap(matricesOf);
}

/** The program that computes `result` for the rows that a step asks for. */
export function compile(result: Tensor): Program {
  const narrowed = narrowToOutputs(trace(result));
  const instructions = fuseMatmuls(fuseMaps(narrowed));
  const layers = instructions.flatMap(({ op }) => op.kind === "kv_write" ? [op.layer] : []);
  return {
    instructions,
    result: narrowed[narrowed.length - 1].results[0],
    matrices: [...new Set(instructions.flatMap(matricesOf))],
    tables: [...Map.groupBy(layers, ({ window }) => window)]
      .map(([window, layers]) => ({ window, layers })),
    wholeSequences: instructions.some(({ op }) => needsWholeSequences(op)),
  };
}
