import { createHash } from "node:crypto";
import { ByteModelCursor, hasTag } from "./byte_model_cursor.ts";
import { cutShort, invalidFile, OpenFile } from "./files.ts";
import { foreignFile } from "./identify.ts";
import type { StoredTensor } from "./types.ts";
import { readWasmMemory } from "./wasm_memory.ts";

export { isWasm } from "./wasm_memory.ts";

export interface TernlightConfig {
  readonly vocabulary: number;
  readonly width: number;
  readonly layers: number;
  readonly heads: number;
  /** The width of the feed-forward layer. */
  readonly inner: number;
  /** Of the embedding. */
  readonly dimensions: number;
  readonly maxTokens: number;
  /** How the token table is stored. */
  readonly table: "fp32" | "int8" | "ternary" | "int4";
}

/** A ternary sentence embedder. Codes and their scales are separate tensors, often unaligned. */
export interface TernlightCheckpoint {
  readonly format: "ternlight";
  readonly path: string;
  readonly tensors: ReadonlyMap<string, StoredTensor>;
  readonly config: TernlightConfig;
}

const MAGIC = "TERN";
const VERSION = 1;
const HEADER_BYTES = 32;
const CHECKSUM_BYTES = 32;
const CHUNK_BYTES = 2 ** 20;
/** Each try hashes a whole model, so a module full of headers must not get one for each. */
const MAX_TRIES = 8;

/** In the order of the header's numbers for them. */
const STORAGE = {
  fp32: { type: "f32", bits: 32 },
  int8: { type: "int8_rows", bits: 8 },
  ternary: { type: "ternary_rows", bits: 2 },
  int4: { type: "signed_int4_rows", bits: 4 },
} as const;
const TABLES = Object.keys(STORAGE) as TernlightConfig["table"][];

/** Whether a file begins with ternlight's magic number. */
export function isTernlight(file: OpenFile): boolean {
  return hasTag(file, 0, MAGIC);
}

/** Lists a ternlight file's tensors, and checks its header, length, checksum and matrix scales. */
export function readTernlight(path: string): TernlightCheckpoint {
  using file = OpenFile.open(path);
  const damaged = (why: string) => invalidFile(path, `${why}; download the file again`);
  if (!isTernlight(file)) throw foreignFile(file, "a ternlight model");
  if (file.size < HEADER_BYTES) throw cutShort(file, "the header", HEADER_BYTES);
  const config = parseHeader(file.read(0, HEADER_BYTES));
  if (typeof config === "string") throw damaged(config);
  const size = sizeOf(config);
  if (file.size < size) throw cutShort(file, "the model that its header describes", size);
  if (file.size > size) throw damaged(`it has ${file.size} bytes but its header describes ${size}`);
  if (!checksumHolds(size, (at, length) => file.read(at, length))) {
    throw damaged("its content does not match its SHA-256 checksum");
  }
  return { format: "ternlight", path, tensors: listTensors(file, config), config };
}

/** The `.bin` file that is compiled into one of ternlight's `.wasm` modules. Nothing is executed. */
export function ternlightInWasm(path: string): Uint8Array {
  // Zeros at the end of the checksum may be missing from the module's data.
  const memory = readWasmMemory(path, CHECKSUM_BYTES);
  const magic = new TextEncoder().encode(MAGIC);
  let tries = 0;
  for (let at = 0; tries < MAX_TRIES && (at = memory.indexOf(magic[0], at)) >= 0; at++) {
    if (at + HEADER_BYTES > memory.length) break;
    if (!magic.every((byte, i) => memory[at + i] === byte)) continue;
    const config = parseHeader(memory.subarray(at));
    if (typeof config === "string") continue;
    tries++;
    const size = sizeOf(config), model = memory.subarray(at, at + size);
    if (model.length < size) continue;
    if (checksumHolds(size, (at, length) => model.subarray(at, at + length))) return model.slice();
  }
  throw invalidFile(
    path,
    tries > 0
      ? "the ternlight model in it does not match its SHA-256 checksum; download the file again"
      : "it is a WebAssembly module with no ternlight model of version 1 in it; " +
        "use tern_engine_bg.wasm from @ternlight/mini or @ternlight/base",
  );
}

/** The settings in a header, or what is wrong with them. */
function parseHeader(header: Uint8Array): TernlightConfig | string {
  const view = new DataView(header.buffer, header.byteOffset, HEADER_BYTES);
  const u16 = (at: number) => view.getUint16(at, true);
  const version = u16(4), table = TABLES[header[6]];
  if (version !== VERSION) return `its ternlight version is ${version}, expected ${VERSION}`;
  if (!table) return `its table format is ${header[6]}, expected 0 to ${TABLES.length - 1}`;
  if (header[7] !== 0) return `its weight format is ${header[7]}, expected 0`;
  const sizes = {
    vocabulary: view.getUint32(8, true),
    width: u16(12),
    layers: header[14],
    heads: header[15],
    inner: u16(16),
    dimensions: u16(18),
    maxTokens: u16(20),
  };
  const wrong = (name: keyof typeof sizes, expected: string) =>
    `"${name}" in its header is ${sizes[name]}, expected ${expected}`;
  const zero = (Object.keys(sizes) as (keyof typeof sizes)[]).find((name) => sizes[name] === 0);
  if (zero) return wrong(zero, "at least 1");
  if (sizes.width % 4) return wrong("width", "a multiple of 4");
  if (sizes.inner % 4) return wrong("inner", "a multiple of 4");
  if (sizes.width % sizes.heads) return wrong("heads", `a divisor of the width, ${sizes.width}`);
  return { ...sizes, table };
}

function sizeOf(config: TernlightConfig): number {
  const { vocabulary, width: d, layers, inner, dimensions, table } = config;
  const row = d * STORAGE[table].bits / 8 + (table === "fp32" ? 0 : 4);
  const layer = d * d + d * inner / 2 + 24 * d + 4 * inner + 24;
  const output = 8 * d + 4 * dimensions * (d + 1);
  return HEADER_BYTES + vocabulary * row + layers * layer + output + CHECKSUM_BYTES;
}

function checksumHolds(size: number, read: (at: number, length: number) => Uint8Array): boolean {
  const hash = createHash("sha256"), end = size - CHECKSUM_BYTES;
  for (let at = 0; at < end; at += CHUNK_BYTES) {
    hash.update(read(at, Math.min(CHUNK_BYTES, end - at)));
  }
  return hash.digest().equals(read(end, CHECKSUM_BYTES));
}

function listTensors(file: OpenFile, config: TernlightConfig): Map<string, StoredTensor> {
  const { vocabulary, width, layers, inner, dimensions, table } = config;
  const cursor = new ByteModelCursor(file);
  const codes = (base: string, storage: keyof typeof STORAGE, rows: number, columns: number) => {
    const name = `${base}.weight`, { type, bits } = STORAGE[storage];
    const bytes = rows * columns * bits / 8, offset = cursor.skip(`tensor "${name}"`, bytes);
    cursor.tensors.set(name, {
      name,
      type,
      shape: [rows, columns],
      path: file.path,
      offset,
      bytes,
    });
  };
  const matrix = (base: string, outputs: number, inputs: number, { biased = true } = {}) => {
    codes(base, "ternary", outputs, inputs);
    // The layer's result is divided by it.
    const isSound = (scale: number) => Number.isFinite(scale) && scale !== 0;
    cursor.scalar(`tensor "${base}.scale"`, "a finite number other than 0", isSound);
    cursor.position -= 4;
    cursor.floats(`${base}.scale`, 1);
    if (biased) cursor.floats(`${base}.bias`, outputs);
  };

  cursor.skip("the header", HEADER_BYTES);
  codes("token_embd", table, vocabulary, width);
  if (table !== "fp32") cursor.floats("token_embd.scale", vocabulary);
  for (let layer = 0; layer < layers; layer++) {
    const block = `blk.${layer}`;
    cursor.affine(`${block}.attn_norm`, width);
    for (const part of "qkv") matrix(`${block}.attn_${part}`, width, width, { biased: false });
    matrix(`${block}.attn_output`, width, width);
    cursor.affine(`${block}.ffn_norm`, width);
    matrix(`${block}.ffn_up`, inner, width);
    matrix(`${block}.ffn_down`, width, inner);
  }
  cursor.affine("output_norm", width);
  cursor.affine("output", dimensions, width);
  return cursor.tensors;
}
