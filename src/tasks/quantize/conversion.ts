// What the parts of a conversion share.
import { TroodonError } from "../../errors.ts";
import type { GgufValue } from "../../formats/gguf_values.ts";
import type { GgufCheckpoint, StoredTensor } from "../../formats/types.ts";
import type { Instruction } from "../../graph/program.ts";
import type { Operation } from "../../graph/tensor.ts";
import type { TracedModel } from "../../models/architectures.ts";
import type { OpenTokenModel } from "../open_model.ts";

export type Entries = Map<string, GgufValue>;

export interface FloatTensor {
  readonly name: string;
  /** Outermost dimension first. */
  readonly shape: readonly number[];
  /** Its values in order, in whole rows. */
  slices(): Iterable<Float32Array>;
}

export interface Contents {
  readonly metadata: Entries;
  readonly tensors: readonly FloatTensor[];
}

/** Tells the user of something that the file lacks, or that llama.cpp will not honor. */
export type Warn = (warning: string) => void;

export const u32 = (value: number): GgufValue => ({ type: "u32", value });
export const f32 = (value: number): GgufValue => ({ type: "f32", value });
export const bool = (value: boolean): GgufValue => ({ type: "bool", value });
export const text = (value: string | string[]): GgufValue => ({ type: "string", value });

/** The values that are set, each under `prefix` and its name. */
export function entries(prefix: string, values: Record<string, GgufValue | false>): Entries {
  return new Map(
    Object.entries(values).flatMap(([name, value]) => value ? [[prefix + name, value]] : []),
  );
}

export function cannotQuantize(
  { name }: OpenTokenModel,
  why: string,
  wayOut = "run it with --quantize instead, which converts the weights as they load",
): TroodonError {
  return new TroodonError("unsupported", `Cannot quantize "${name}": ${why}; ${wayOut}`);
}

/** A model's instructions of one kind. They show its settings with its family's defaults applied. */
export function operations<Kind extends Operation["kind"]>(
  { program }: TracedModel,
  kind: Kind,
): (Instruction & { op: { kind: Kind } })[] {
  return program.instructions.filter((found): found is Instruction & { op: { kind: Kind } } =>
    found.op.kind === kind
  );
}

/** A file that is yet to be written, for our own readers to check. Its tensors cannot be read. */
export function plannedFile(
  path: string,
  typedMetadata: Entries,
  shapes: readonly Pick<StoredTensor, "name" | "shape">[] = [],
): GgufCheckpoint {
  const metadata = new Map([...typedMetadata].map(([key, { value }]) => [key, value]));
  const place = { type: "f32", path, offset: 0, bytes: 0 };
  const tensors = new Map(shapes.map(({ name, shape }) => [name, { name, shape, ...place }]));
  return { format: "gguf", path, tensors, metadata, typedMetadata };
}
