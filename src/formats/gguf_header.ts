import { TroodonError } from "../errors.ts";
import { BLOCK_FORMATS } from "./block_formats.ts";
import { OpenFile, quoted } from "./files.ts";
import { GgufCursor } from "./gguf_cursor.ts";
import { alignmentOf, alignUp, type GgufValue, NUMBER_ARRAYS, VALUE_TYPES } from "./gguf_values.ts";
import { foreignFile, identify } from "./identify.ts";
import { blockBytes, checkLayout } from "./tensor_layout.ts";
import type { StoredTensor } from "./types.ts";

// Each limit is far above any real model's figure.
const MAX_TENSORS = 2 ** 17;
const MAX_KEYS = 2 ** 16;
const MAX_ELEMENTS = 2 ** 22;
const MAX_NAME_BYTES = 2 ** 16;
const MAX_DIMENSIONS = 4;

const FORMAT_NAMES = new Map(Object.entries(BLOCK_FORMATS).map(([name, { id }]) => [id, name]));

/** What one GGUF file says of itself. It may be one part of a model. */
export interface GgufHeader {
  readonly path: string;
  readonly values: ReadonlyMap<string, GgufValue>;
  readonly tensors: readonly StoredTensor[];
}

/** Reads and checks everything in one file that comes before the weights. */
export function readGgufHeader(path: string): GgufHeader {
  using file = OpenFile.open(path);
  if (identify(file) !== "gguf") throw foreignFile(file, "a GGUF file");
  const cursor = new GgufCursor(file);
  cursor.bytes("GGUF".length);
  checkVersion(path, cursor.u32());
  const tensorCount = cursor.count("tensors", MAX_TENSORS);
  const keyCount = cursor.count("metadata keys", MAX_KEYS);
  const values = readEntries(cursor, "metadata key", keyCount, () => readValue(cursor));

  const declared = values.get("general.alignment")?.value;
  const alignment = alignmentOf(declared);
  if (!alignment) {
    cursor.subject = "general.alignment";
    const found = typeof declared === "number" ? declared : "not a 32-bit number";
    throw cursor.damaged(`is ${found}, expected a power of two`);
  }
  const entries = readEntries(cursor, "tensor", tensorCount, () => readTensor(cursor, alignment));
  const start = alignUp(cursor.position, alignment);
  const tensors = Array.from(
    entries,
    ([name, entry]) => ({ name, path, ...entry, offset: start + entry.offset }),
  );
  checkLayout(file, tensors);
  return { path, values, tensors };
}

function unsupported(path: string, why: string): TroodonError {
  return new TroodonError("unsupported", `Cannot read "${path}": ${why}`);
}

function checkVersion(path: string, version: number): void {
  if (version === 2 || version === 3) return;
  const found = version > 0 && version % 2 ** 24 === 0
    ? "it is a big-endian GGUF file, expected little-endian"
    : `it is GGUF version ${version}, expected 2 or 3`;
  throw unsupported(path, `${found}; use another release of the model`);
}

/** Reads `count` entries, each a unique name followed by whatever `read` takes. */
function readEntries<T>(cursor: GgufCursor, kind: string, count: number, read: () => T) {
  const entries = new Map<string, T>();
  for (let i = 1; i <= count; i++) {
    cursor.subject = `${kind} ${i} of ${count}`;
    const name = cursor.string(MAX_NAME_BYTES);
    if (!name) throw cursor.damaged("has no name");
    cursor.subject = `${kind} ${quoted(name)}`;
    if (entries.has(name)) throw cursor.damaged("appears twice");
    entries.set(name, read());
  }
  return entries;
}

function readValueType(cursor: GgufCursor): typeof VALUE_TYPES[number] {
  const id = cursor.u32();
  if (id >= VALUE_TYPES.length) throw cursor.damaged(`has the unknown value type ${id}`);
  return VALUE_TYPES[id];
}

function readValue(cursor: GgufCursor): GgufValue {
  const outer = readValueType(cursor);
  if (outer === "string") return { type: outer, value: cursor.string() };
  if (outer !== "array") {
    return { type: outer, value: readElements(cursor, outer, 1)[0] } as GgufValue;
  }
  const type = readValueType(cursor);
  if (type === "array") {
    const why = `${cursor.subject} is an array of arrays, expected numbers or strings`;
    throw unsupported(cursor.file.path, why);
  }
  const count = cursor.count("elements", MAX_ELEMENTS);
  return { type, value: readElements(cursor, type, count) } as GgufValue;
}

function readElements(cursor: GgufCursor, type: GgufValue["type"], count: number) {
  if (type === "string") return cursor.strings(count);
  if (type === "bool") return Array.from(cursor.bytes(count), Boolean);
  const TypedArray = NUMBER_ARRAYS[type];
  return new TypedArray(cursor.bytes(count * TypedArray.BYTES_PER_ELEMENT).slice().buffer);
}

/** One entry of the tensor directory. Its offset counts from the start of the weights. */
function readTensor(cursor: GgufCursor, alignment: number): Omit<StoredTensor, "name" | "path"> {
  const rank = cursor.u32();
  if (rank > MAX_DIMENSIONS) {
    throw cursor.damaged(`claims ${rank} dimensions, expected at most ${MAX_DIMENSIONS}`);
  }
  const size = () => cursor.count("weights in one dimension", Number.MAX_SAFE_INTEGER);
  const shape = Array.from({ length: rank }, size).reverse();
  const id = cursor.u32();
  const offset = cursor.count("bytes as its offset", Number.MAX_SAFE_INTEGER);

  const type = FORMAT_NAMES.get(id);
  if (!type) {
    throw unsupported(
      cursor.file.path,
      `${cursor.subject} has the unknown or withdrawn ggml type ${id}; ` +
        "use another quantization of the model, such as Q4_K_M",
    );
  }
  const bytes = blockBytes(type, shape, (why) => cursor.damaged(why));
  if (offset % alignment !== 0) {
    throw cursor.damaged(`has the offset ${offset}, expected a multiple of ${alignment}`);
  }
  return { type, shape, offset, bytes };
}
