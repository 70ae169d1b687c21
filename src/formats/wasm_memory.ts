import { hasTag } from "./byte_model_cursor.ts";
import { cutShort, invalidFile, OpenFile } from "./files.ts";
import { foreignFile } from "./identify.ts";

/** Of the module and of its memory. Ternlight's larger model takes about a thirtieth. */
const MAX_BYTES = 2 ** 28;
const DATA_SECTION = 11;
const I32_CONST = 0x41;
const END = 0x0b;

/** Whether a file begins with WebAssembly's magic number. */
export function isWasm(file: OpenFile): boolean {
  return hasTag(file, 0, "\0asm");
}

/**
 * What a WebAssembly module's memory starts with, from the first byte that its data sets to the
 * last, and then `spare` zeros. Optimizers leave runs of zeros out, so the file itself will not do.
 */
export function readWasmMemory(path: string, spare: number): Uint8Array {
  using file = OpenFile.open(path);
  if (!isWasm(file)) throw foreignFile(file, "a WebAssembly module");
  const tooLarge = (what: string, bytes: number) =>
    invalidFile(path, `${what} takes ${bytes} bytes, expected at most ${MAX_BYTES}`);
  if (file.size > MAX_BYTES) throw tooLarge("the module", file.size);
  const module = new Module(file);

  // Two passes, since a list of millions of tiny segments would outgrow the module.
  let start = Infinity, end = 0;
  for (const { address, bytes } of module.segments()) {
    start = Math.min(start, address);
    end = Math.max(end, address + bytes.length);
  }
  if (end - start > MAX_BYTES) throw tooLarge("its memory", end - start);
  const memory = new Uint8Array(Math.max(0, end - start) + spare);
  for (const { address, bytes } of module.segments()) memory.set(bytes, address - start);
  return memory;
}

class Module {
  readonly #bytes: Uint8Array;
  #at = 0;

  constructor(readonly file: OpenFile) {
    this.#bytes = file.read(0, file.size);
  }

  /** The data that is copied into the first memory when the module starts. */
  *segments(): Generator<{ address: number; bytes: Uint8Array }> {
    this.#at = 4;
    if (this.#take("the version", 4).join() !== "1,0,0,0") throw this.#damaged("version 1", 4);
    while (this.#at < this.#bytes.length) {
      const id = this.#byte(), length = this.#integer(), start = this.#at;
      this.#take(`section ${id}`, length);
      if (id !== DATA_SECTION) continue;
      this.#at = start;
      for (let count = this.#integer(); count > 0; count--) {
        const address = this.#address(), bytes = this.#take("a data segment", this.#integer());
        if (address !== undefined && bytes.length > 0) yield { address, bytes };
      }
      if (this.#at !== start + length) {
        throw this.#damaged("the last segment's end", start + length);
      }
    }
  }

  /** Undefined for a segment that only running code places, or that belongs to another memory. */
  #address(): number | undefined {
    const start = this.#at, mode = this.#integer();
    if (mode > 2) throw this.#damaged("a data segment", start);
    if (mode === 1) return undefined;
    const memory = mode === 2 ? this.#integer() : 0;
    const opcode = this.#byte(), address = this.#integer({ signed: true });
    if (opcode !== I32_CONST || this.#byte() !== END) {
      throw this.#damaged("a data segment with a constant 32-bit address", start);
    }
    return memory === 0 ? address : undefined;
  }

  /** A LEB128 number, as its unsigned 32 bits. */
  #integer({ signed = false } = {}): number {
    for (let value = 0, scale = 1; scale < 2 ** 32; scale *= 128) {
      const byte = this.#byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return (signed && byte & 0x40 ? value - 128 * scale : value) >>> 0;
    }
    throw this.#damaged("a 32-bit number", this.#at - 5);
  }

  #byte(): number {
    if (this.#at >= this.#bytes.length) throw cutShort(this.file, "a number", this.#at + 1);
    return this.#bytes[this.#at++];
  }

  #take(what: string, length: number): Uint8Array {
    const start = this.#at, end = this.#at += length;
    if (end > this.#bytes.length) throw cutShort(this.file, `${what} at byte ${start}`, end);
    return this.#bytes.subarray(start, end);
  }

  #damaged(expected: string, at: number): Error {
    const why = `its WebAssembly does not have ${expected} at byte ${at}; download the file again`;
    return invalidFile(this.file.path, why);
  }
}
