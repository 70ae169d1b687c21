import type { ByteGptCheckpoint } from "./bytegpt.ts";
import type { ClmCheckpoint } from "./clm.ts";
import type { GgufValue } from "./gguf_values.ts";
import type { TernlightCheckpoint } from "./ternlight.ts";

/** A tensor's place in a file. Its bounds have been checked against the file's size. */
export interface StoredTensor {
  readonly name: string;
  /** The element or block format in lower case: `f32`, `bf16`, `q8_0`, `q4_k`, `i64`, … */
  readonly type: string;
  /** Outermost dimension first, so a matrix is `[outputs, inputs]` in every file format. */
  readonly shape: readonly number[];
  readonly path: string;
  /** From the start of the file. */
  readonly offset: number;
  readonly bytes: number;
}

/** A parsed JSON object whose values have not been checked. */
export type JsonObject = Readonly<Record<string, unknown>>;

/** GGUF metadata. Integers of every width are numbers; arrays are plain or typed arrays. */
export type Metadata = ReadonlyMap<string, unknown>;

/** One GGUF file, or all the parts of a split one. */
export interface GgufCheckpoint {
  readonly format: "gguf";
  readonly path: string;
  readonly tensors: ReadonlyMap<string, StoredTensor>;
  readonly metadata: Metadata;
  /** The same metadata with the types it has in the file, as `writeGguf` takes it. */
  readonly typedMetadata: ReadonlyMap<string, GgufValue>;
}

/** A folder as transformers saves it. */
export interface SafetensorsCheckpoint {
  readonly format: "safetensors";
  /** The folder that holds config.json and the tokenizer's files. */
  readonly path: string;
  readonly tensors: ReadonlyMap<string, StoredTensor>;
  readonly config: JsonObject;
  /** generation_config.json, or an empty object. */
  readonly generationConfig: JsonObject;
}

/** A model's tensor directory and settings. No weight has been read. */
export type Checkpoint = GgufCheckpoint | SafetensorsCheckpoint;

/** The same for a model that predicts bytes, and whose file format is its architecture. */
export type ByteCheckpoint = ClmCheckpoint | ByteGptCheckpoint;

export type AnyCheckpoint = Checkpoint | ByteCheckpoint | TernlightCheckpoint;

export function isByteCheckpoint(found: AnyCheckpoint): found is ByteCheckpoint {
  return found.format === "clm" || found.format === "bytegpt";
}
