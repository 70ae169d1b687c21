// Runs a program in plain TypeScript, in float64. This is what each op means: native back ends are
// tested against it, op by op.
import { BLOCK_FORMATS } from "../formats/block_formats.ts";
import { dequantize } from "../formats/dequantize.ts";
import { readSource } from "./sources.ts";
import { type CacheType, type Executor, type Page, type Segment, stepRows } from "./executor.ts";
import { PAGE_TOKENS } from "./executor.ts";
import type { StepLimits } from "./memory_plan.ts";
import type { Instruction, Program } from "./program.ts";
import type { KvLayer, Linear, Matrix, Norm, Stage, Tensor } from "./tensor.ts";

/** A tensor's values, row by row. */
export type Rows = readonly (readonly number[])[];
type Row = readonly number[];

interface CacheEntry {
  readonly key: Row;
  readonly value: Row;
}

interface PlainPage extends Page {
  readonly layers: Map<KvLayer, CacheEntry[]>;
}

const { fround } = Math;

function chunks(row: Row, size: number): Row[] {
  return Array.from({ length: row.length / size }, (_, i) => row.slice(i * size, (i + 1) * size));
}

function sum(row: Row): number {
  return row.reduce((total, value) => total + value, 0);
}

function dot(a: Row, b: ArrayLike<number>, offset = 0): number {
  let total = 0;
  for (let i = 0; i < a.length; i++) total += a[i] * b[offset + i];
  return total;
}

function softmax(scores: Row): Row {
  const max = scores.reduce((a, b) => Math.max(a, b));
  const weights = scores.map((score) => Math.exp(score - max));
  const total = sum(weights);
  return weights.map((weight) => weight / total);
}

function weightedSum(rows: Rows, weights: Row): Row {
  return rows[0].map((_, i) => sum(rows.map((row, j) => weights[j] * row[i])));
}

/** What int8 leaves of a block. The codes are decided in float32, with ties to even. */
function throughInt8(block: Row): Row {
  const largest = fround(Math.max(...block.map(Math.abs)));
  const inverse = largest > 1e-30 ? fround(127 / largest) : 0;
  const rounder = 1.5 * 2 ** 52;
  return block.map((x) => (fround(fround(x) * inverse) + rounder - rounder) * largest / 127);
}

function normalize(row: Row, { gain, shift, epsilon }: Norm, centered: boolean): Row {
  const [gains, shifts] = [gain.read(), shift?.read()];
  return chunks(row, gain.length).flatMap((span) => {
    const mean = centered ? sum(span) / span.length : 0;
    const deviation = Math.sqrt(sum(span.map((x) => (x - mean) ** 2)) / span.length + epsilon);
    return span.map((x, i) => (x - mean) / deviation * gains[i] + (shifts?.[i] ?? 0));
  });
}

function applyStage(row: Row, stage: Stage, operands: Row[]): Row {
  switch (stage.kind) {
    case "add":
      return operands.shift()!.map((operand, i) => row[i] + operand);
    case "mul":
      return operands.shift()!.map((operand, i) => row[i] * operand);
    case "scale":
      return row.map((x) => x * stage.constant);
    case "silu":
      return row.map((x) => x / (1 + Math.exp(-x)));
    case "gelu_tanh":
      return row.map((x) =>
        x / 2 * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)))
      );
  }
}

function rotate(head: Row, angles: Row, adjacent: boolean): Row {
  const pairs = angles.length / 2;
  const turned = [...head];
  for (let i = 0; i < pairs; i++) {
    const [a, b] = adjacent ? [2 * i, 2 * i + 1] : [i, i + pairs];
    turned[a] = head[a] * angles[i] - head[b] * angles[pairs + i];
    turned[b] = head[b] * angles[i] + head[a] * angles[pairs + i];
  }
  return turned;
}

function attendTo(seen: CacheEntry[], queries: Row, layer: KvLayer, scale: number): Row {
  const heads = chunks(queries, layer.headWidth);
  return heads.flatMap((query, head) => {
    const first = Math.floor(head / (heads.length / layer.heads)) * layer.headWidth;
    const weights = softmax(seen.map(({ key }) => scale * dot(query, key, first)));
    return weightedSum(seen.map(({ value }) => value.slice(first, first + query.length)), weights);
  });
}

function routeRow(logits: Row, choices: number, renormalize: boolean): Row {
  const ranked = [...logits.keys()].sort((a, b) => logits[b] - logits[a] || a - b);
  const ids = ranked.slice(0, choices).sort((a, b) => a - b);
  const probabilities = softmax(logits);
  const chosen = ids.map((id) => probabilities[id]);
  return [...ids, ...chosen.map((p) => renormalize ? p / sum(chosen) : p)];
}

/** The reference executor. It runs weights as they are stored, and is slow. */
export class Interpreter implements Executor {
  readonly pageBytes: readonly number[];
  readonly #round: (value: number) => number;
  readonly #weights = new Map<Matrix, Float32Array[]>();

  constructor(
    readonly program: Program,
    readonly limits: StepLimits,
    readonly cacheType: CacheType,
  ) {
    this.#round = cacheType === "f16" ? Math.f16round : fround;
    this.pageBytes = program.tables.map(({ layers }) =>
      2 * 8 * PAGE_TOKENS * sum(layers.map(({ heads, headWidth }) => heads * headWidth))
    );
  }

  derive(program: Program, limits: StepLimits): Interpreter {
    return new Interpreter(program, limits, this.cacheType);
  }

  createPage(table: number, copyOf?: Page): PlainPage {
    const entries = (layer: KvLayer) => [...(copyOf as PlainPage)?.layers.get(layer) ?? []];
    const layers = new Map(this.program.tables[table].layers.map((one) => [one, entries(one)]));
    return { bytes: this.pageBytes[table], layers };
  }

  run(segments: readonly Segment[]): Promise<Float32Array> {
    const values = new Map<Tensor, Rows>();
    for (const instruction of this.program.instructions) {
      const inputs = instruction.inputs.map((input) => values.get(input)!);
      const results = this.execute(instruction, inputs, segments);
      instruction.results.forEach((result, i) => values.set(result, results[i]));
    }
    return Promise.resolve(Float32Array.from(values.get(this.program.result)!.flat()));
  }

  // The garbage collector frees everything, and a step cannot be interrupted.
  freePage(): void {}
  cancel(): void {}
  dispose(): void {}

  /** The results of one instruction for the given inputs. */
  execute({ op, results }: Instruction, inputs: Rows[], segments: readonly Segment[]): Rows[] {
    const { tokens, positions, outputs } = stepRows(segments);
    const [x, second] = inputs;
    switch (op.kind) {
      case "gather": {
        const { depth } = op.table;
        const [table] = this.#values(op.table);
        const indices = op.byPosition ? positions : tokens;
        return [indices.map((index) => [...table.subarray(index * depth, (index + 1) * depth)])];
      }
      case "pick":
        return [outputs.map((row) => x[row])];
      case "matmul":
        return op.targets.map((target) =>
          x.map((row, r) => this.#multiply(target, row, second?.[r]))
        );
      case "norm":
        return [x.map((row) => normalize(row, op.norm, op.centered))];
      case "map":
        return [x.map((row, r) => {
          const operands = inputs.slice(1).map((rows) => rows[r]);
          return op.stages.reduce((value, stage) => applyStage(value, stage, operands), row);
        })];
      case "angles": {
        const frequencies = [...op.frequencies.read()];
        return [positions.map((position) => {
          const angles = frequencies.map((frequency) => fround(position * frequency));
          return [...angles.map(Math.cos), ...angles.map(Math.sin)].map((v) => v * op.scale);
        })];
      }
      case "rope":
        return [
          x.map((row, r) =>
            chunks(row, op.headWidth).flatMap((head) => rotate(head, second[r], op.adjacent))
          ),
        ];
      case "kv_write":
        return [
          this.#caches(op.layer, segments).map((pageOf, r) => {
            const entry = { key: x[r].map(this.#round), value: second[r].map(this.#round) };
            pageOf(positions[r])[positions[r] % PAGE_TOKENS] = entry;
            return [];
          }),
        ];
      case "attend":
        return [
          this.#caches(op.layer, segments).map((pageOf, r) => {
            const first = op.layer.window ? Math.max(0, positions[r] + 1 - op.layer.window) : 0;
            const seen = [];
            for (let at = first; at <= positions[r]; at++) seen.push(pageOf(at)[at % PAGE_TOKENS]);
            return attendTo(seen, x[r], op.layer, op.scale);
          }),
        ];
      case "route":
        return [x.map((row) => routeRow(row, results[0].width / 2, op.renormalize))];
      case "combine":
        return [
          x.map((row, r) =>
            weightedSum(chunks(row, results[0].width), second[r].slice(second[r].length / 2))
          ),
        ];
    }
  }

  /** For each row, a way from a position of its sequence to the entries of that page. */
  #caches(layer: KvLayer, segments: readonly Segment[]): ((position: number) => CacheEntry[])[] {
    const table = this.program.tables.findIndex(({ layers }) => layers.includes(layer));
    return segments.flatMap(({ tokens, pages }) =>
      tokens.map(() => (position: number) =>
        (pages[table][Math.floor(position / PAGE_TOKENS)] as PlainPage).layers.get(layer)!
      )
    );
  }

  #values(matrix: Matrix): Float32Array[] {
    if (!this.#weights.has(matrix)) {
      const decode = (expert: number) =>
        dequantize(readSource(matrix, expert), matrix.sources[expert].format);
      this.#weights.set(matrix, [...matrix.sources.keys()].map(decode));
    }
    return this.#weights.get(matrix)!;
  }

  /** Quantized weights meet int8 activations, in blocks as long as their own. */
  #multiply({ matrix, bias }: Linear, row: Row, routes?: Row): Row {
    const block = BLOCK_FORMATS[matrix.format].weights;
    const inputs = chunks(block > 1 ? chunks(row, block).flatMap(throughInt8) : row, matrix.depth);
    const biases = bias?.read();
    return (routes?.slice(0, routes.length / 2) ?? [0]).flatMap((expert, choice) => {
      const weights = this.#values(matrix)[expert];
      return Array.from(
        { length: matrix.columns },
        (_, n) => dot(inputs[choice] ?? inputs[0], weights, n * matrix.depth) + (biases?.[n] ?? 0),
      );
    });
  }
}
