import type { TroodonError } from "../errors.ts";
import { cutShort, invalidFile, type OpenFile, quoted } from "./files.ts";
import { weightCount } from "./tensor_layout.ts";
import type { StoredTensor } from "./types.ts";

export interface ByteModelOptions {
  /** Read a file that goes on past its last known part, although the rest may change the model. */
  readonly ignoreTrailingBytes?: boolean;
}

/** Whether a file has these four characters at `offset`. */
export function hasTag(file: OpenFile, offset: number, tag: string): boolean {
  return String.fromCharCode(...file.read(offset, 4)) === tag;
}

/** Walks a CLM or ByteGPT file: it reads the small fields, and steps over tensors and lists them. */
export class ByteModelCursor {
  readonly tensors: Map<string, StoredTensor> = new Map();
  /** The offset of the next field. */
  position = 0;

  constructor(readonly file: OpenFile) {}

  /** Steps over `tag` if it comes next. */
  accept(tag: string): boolean {
    const found = hasTag(this.file, this.position, tag);
    if (found) this.position += tag.length;
    return found;
  }

  /** Steps over `length` bytes, which the file must have, and returns where they start. */
  skip(what: string, length: number): number {
    const start = this.position, end = start + length;
    if (!Number.isSafeInteger(end)) throw this.damaged(what, start, "has an absurd size");
    if (end > this.file.size) throw cutShort(this.file, `${what} at byte ${start}`, end);
    this.position = end;
    return start;
  }

  /** An unsigned integer of one or four bytes, which must be from `least` to `most`. */
  integer(what: string, bytes: 1 | 4, least = 0, most = Infinity): number {
    const at = this.position, view = this.#read(what, bytes);
    const value = bytes === 1 ? view.getUint8(0) : view.getUint32(0, true);
    if (value >= least && value <= most) return value;
    const range = most === Infinity ? `at least ${least}` : `${least} to ${most}`;
    throw this.damaged(what, at, `is ${value}, expected ${least === most ? least : range}`);
  }

  /** A float32 setting, which must be `expected`, as `isValid` judges. */
  scalar(
    what: string,
    expected = "a finite number",
    isValid: (value: number) => boolean = Number.isFinite,
  ): number {
    const at = this.position, value = this.#read(what, 4).getFloat32(0, true);
    if (!isValid(value)) throw this.damaged(what, at, `is ${value}, expected ${expected}`);
    return value;
  }

  /** A float32 tensor with no count before it. */
  floats(name: string, ...shape: number[]): void {
    const bytes = 4 * weightCount(shape), offset = this.skip(`tensor "${name}"`, bytes);
    this.tensors.set(name, { name, type: "f32", shape, path: this.file.path, offset, bytes });
  }

  /** A float32 matrix or gain, then its bias or shift. */
  affine(name: string, outputs: number, ...inputs: number[]): void {
    this.floats(`${name}.weight`, outputs, ...inputs);
    this.floats(`${name}.bias`, outputs);
  }

  /** Refuses whatever is left. `trailers` says what could have been there. */
  finish(trailers: string, { ignoreTrailingBytes }: ByteModelOptions): void {
    if (ignoreTrailingBytes || this.position === this.file.size) return;
    throw invalidFile(
      this.file.path,
      `the model ends at byte ${this.position} of ${this.file.size} and is followed by ` +
        `${this.nextTag()}, but Troodon knows only ${trailers}; the rest may change the model, ` +
        "so set ignoreTrailingBytes (--ignore-trailing-bytes) only to run it without that",
    );
  }

  /** The next four bytes, made printable for a message. */
  nextTag(): string {
    const tag = quoted(String.fromCharCode(...this.file.read(this.position, 4)));
    return tag.replace(/[^ -~]/g, (byte) => `\\u00${byte.charCodeAt(0).toString(16)}`);
  }

  /** The error for a field that no sound file has. */
  damaged(what: string, at: number, why: string): TroodonError {
    return invalidFile(this.file.path, `${what} at byte ${at} ${why}; download the file again`);
  }

  #read(what: string, length: number): DataView {
    return new DataView(this.file.read(this.skip(what, length), length).buffer);
  }
}
