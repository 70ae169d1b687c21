import { systemError, throwIfAborted, TroodonError } from "../errors.ts";
import { BLOCK_FORMATS } from "./block_formats.ts";
import { quoted, replaceFile, writeAll } from "./files.ts";
import { alignmentOf, alignUp, type GgufValue, NUMBER_ARRAYS, VALUE_TYPES } from "./gguf_values.ts";
import { encodeLossless } from "./lossless_utf8.ts";
import { blockBytes } from "./tensor_layout.ts";

/** A tensor whose bytes are asked for only when its turn comes. */
export interface TensorToWrite {
  readonly name: string;
  /** A key of `BLOCK_FORMATS`. */
  readonly type: string;
  /** Outermost dimension first. */
  readonly shape: readonly number[];
  /** Each chunk is written before the next is asked for, so one buffer may serve them all. */
  readonly data: () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
}

export interface WriteOptions {
  /** Replaces `general.alignment` in the metadata. */
  readonly alignment?: number;
  readonly signal?: AbortSignal;
}

const VERSION = 3;

/**
 * Writes a GGUF file, which appears at `path` whole or not at all. Where a metadata key comes
 * twice, the later value wins.
 */
export async function writeGguf(
  path: string,
  metadata: Iterable<readonly [string, GgufValue]>,
  tensors: readonly TensorToWrite[],
  { alignment, signal }: WriteOptions = {},
): Promise<void> {
  const values = new Map(metadata);
  if (alignment !== undefined) values.set("general.alignment", { type: "u32", value: alignment });
  try {
    await replaceFile(path, async (temporary) => {
      using file = await Deno.open(temporary, { write: true, createNew: true });
      for await (const chunk of contents(path, values, tensors)) {
        throwIfAborted(signal);
        await writeAll(file, chunk);
      }
      await file.sync();
      throwIfAborted(signal);
    });
  } catch (error) {
    throw systemError(`write "${path}"`, error);
  }
}

function refusal(path: string, why: string): TroodonError {
  return new TroodonError("invalid_argument", `Cannot write "${path}": ${why}`);
}

async function* contents(
  path: string,
  values: ReadonlyMap<string, GgufValue>,
  tensors: readonly TensorToWrite[],
): AsyncGenerator<Uint8Array> {
  const declared = values.get("general.alignment")?.value;
  const alignment = alignmentOf(declared);
  if (!alignment) throw refusal(path, `the alignment is ${declared}, expected a power of two`);
  const padding = (length: number) => new Uint8Array(alignUp(length, alignment) - length);

  const header = new HeaderBuilder(path);
  header.start(tensors.length, values.size);
  for (const [key, value] of values) header.entry(key, value);
  const names = new Set<string>();
  let offset = 0;
  for (const tensor of tensors) {
    if (names.has(tensor.name)) throw refusal(path, `tensor ${quoted(tensor.name)} appears twice`);
    names.add(tensor.name);
    const bytes = sizeOf(path, tensor);
    header.tensor(tensor, offset);
    offset += alignUp(bytes, alignment);
  }
  yield header.bytes;
  yield padding(header.bytes.length);

  for (const tensor of tensors) {
    const expected = sizeOf(path, tensor);
    let bytes = 0;
    for await (const chunk of tensor.data()) {
      bytes += chunk.length;
      if (bytes > expected) break;
      yield chunk;
    }
    if (bytes !== expected) {
      throw refusal(
        path,
        `tensor ${quoted(tensor.name)} gave ${bytes} bytes, expected ${expected}`,
      );
    }
    yield padding(bytes);
  }
}

function sizeOf(path: string, { name, type, shape }: TensorToWrite): number {
  const refuse = (why: string) => refusal(path, `tensor ${quoted(name)} ${why}`);
  if (!Object.hasOwn(BLOCK_FORMATS, type)) throw refuse(`has the type ${type}, which GGUF lacks`);
  return blockBytes(type, shape, refuse);
}

/** Collects the fields of a header in a growing buffer. */
class HeaderBuilder {
  #buffer = new Uint8Array(2 ** 16);
  #length = 0;

  constructor(readonly path: string) {}

  get bytes(): Uint8Array {
    return this.#buffer.subarray(0, this.#length);
  }

  start(tensors: number, keys: number): void {
    this.#append(encodeLossless("GGUF"));
    this.#u32(VERSION);
    this.#u64(tensors);
    this.#u64(keys);
  }

  entry(key: string, { type, value }: GgufValue): void {
    const isArray = typeof value === "object";
    const elements = isArray ? Array.from<unknown>(value) : [value];
    this.#string(key);
    if (isArray) this.#u32(VALUE_TYPES.indexOf("array"));
    this.#u32(VALUE_TYPES.indexOf(type));
    if (isArray) this.#u64(elements.length);
    if (type === "string") elements.forEach((text) => this.#string(text as string));
    else if (type === "bool") this.#append(Uint8Array.from(elements, Number));
    else this.#numbers(key, type, elements);
  }

  tensor({ name, type, shape }: TensorToWrite, offset: number): void {
    this.#string(name);
    this.#u32(shape.length);
    for (const size of shape.toReversed()) this.#u64(size);
    this.#u32(BLOCK_FORMATS[type].id);
    this.#u64(offset);
  }

  #numbers(key: string, type: keyof typeof NUMBER_ARRAYS, elements: unknown[]): void {
    const stored = new NUMBER_ARRAYS[type](elements.length);
    stored.set(elements as number[] & bigint[]);
    const isFloat = type === "f32" || type === "f64";
    const wrapped = isFloat ? -1 : elements.findIndex((element, i) => element !== stored[i]);
    if (wrapped >= 0) {
      throw refusal(this.path, `${quoted(key)} holds ${elements[wrapped]}, which is not a ${type}`);
    }
    this.#append(new Uint8Array(stored.buffer));
  }

  #u32(value: number): void {
    this.#append([value, value >>> 8, value >>> 16, value >>> 24]);
  }

  #u64(value: number): void {
    this.#u32(value);
    this.#u32(value / 2 ** 32);
  }

  #string(text: string): void {
    const bytes = encodeLossless(text);
    this.#u64(bytes.length);
    this.#append(bytes);
  }

  #append(bytes: ArrayLike<number>): void {
    const end = this.#length + bytes.length;
    if (end > this.#buffer.length) {
      this.#buffer = new Uint8Array(this.#buffer.buffer.transfer(2 * end));
    }
    this.#buffer.set(bytes, this.#length);
    this.#length = end;
  }
}
