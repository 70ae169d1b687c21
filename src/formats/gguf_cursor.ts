import { cutShort, invalidFile, type OpenFile } from "./files.ts";
import { decodeLossless, decodeValid } from "./lossless_utf8.ts";

// Real headers reach 16 MB, or 50 MB where one string holds a whole tokenizer.json. The limits
// keep a damaged length in a large file from costing much time or memory.
const MAX_HEADER_BYTES = 2 ** 27;
const MAX_STRING_BYTES = 2 ** 26;
const WINDOW_BYTES = 2 ** 16;

/** Reads the fields of a GGUF header in order, through a small window on the file. */
export class GgufCursor {
  /** What is being read, for error messages. */
  subject = "the header";
  #window: Uint8Array = new Uint8Array(0);
  #view: DataView = new DataView(this.#window.buffer);
  #windowStart = 0;
  #at = 0;

  constructor(readonly file: OpenFile) {}

  /** The offset of the next field in the file. */
  get position(): number {
    return this.#windowStart + this.#at;
  }

  /** The error for a field that no sound file has. */
  damaged(why: string): Error {
    return invalidFile(this.file.path, `${this.subject} ${why}; download the file again`);
  }

  /** A view of the next `length` bytes. */
  bytes(length: number): Uint8Array {
    const at = this.#advance(length);
    return this.#window.subarray(at, at + length);
  }

  u32(): number {
    const at = this.#advance(4);
    return this.#view.getUint32(at, true);
  }

  /** A 64-bit count of `things`, which must not exceed `limit`. */
  count(things: string, limit: number): number {
    const at = this.#advance(8);
    const count = this.#view.getBigUint64(at, true);
    if (count > limit) throw this.damaged(`claims ${count} ${things}, expected at most ${limit}`);
    return Number(count);
  }

  string(limit = MAX_STRING_BYTES): string {
    const bytes = this.bytes(this.count("bytes of text", limit));
    // A token may be broken UTF-8, but a long run of it is weights behind a damaged length.
    const text = bytes.length > WINDOW_BYTES ? decodeValid(bytes) : decodeLossless(bytes);
    if (text === undefined) throw this.damaged(`claims ${bytes.length} bytes that are not text`);
    return text;
  }

  /**
   * `count` strings. A call to the decoder costs more than a token does, so the strings in the
   * window are decoded in one call and cut apart afterwards.
   */
  strings(count: number): string[] {
    const strings = new Array<string>(count);
    const joined = new Uint8Array(WINDOW_BYTES);
    const ends = new Uint32Array(WINDOW_BYTES / 8);
    for (let done = 0; done < count;) {
      const start = this.#at;
      const { found, length } = this.#join(count - done, joined, ends);
      const text = decodeValid(joined.subarray(0, length));
      if (text === undefined) {
        this.#at = start;
        for (let i = 0; i < found; i++) strings[done++] = this.string();
      } else {
        for (let i = 0, from = 0; i < found; from = ends[i++] + 1) {
          strings[done++] = text.slice(from, ends[i]);
        }
      }
      if (done < count) strings[done++] = this.string(); // Moves the window on.
    }
    return strings;
  }

  /**
   * Copies up to `most` strings that lie wholly in the window into `joined`, and notes where each
   * ends in UTF-16 units. A space follows each, so that two broken halves never make a character.
   */
  #join(most: number, joined: Uint8Array, ends: Uint32Array): { found: number; length: number } {
    const window = this.#window, view = this.#view;
    const limit = Math.min(window.length, this.#at + joined.length);
    let at = this.#at, found = 0, length = 0, units = 0;
    while (found < most && at + 8 <= limit) {
      const end = at + 8 + view.getUint32(at, true);
      if (end > limit || view.getUint32(at + 4, true) !== 0) break;
      for (at += 8; at < end; at++) {
        const byte = joined[length++] = window[at];
        units += UTF16_UNITS[byte >> 4];
      }
      joined[length++] = 0x20;
      ends[found++] = units++;
    }
    this.#at = at;
    return { found, length };
  }

  /** Steps over `length` bytes and returns where they are in the window, which may have moved. */
  #advance(length: number): number {
    if (this.#at + length > this.#window.length) {
      const start = this.position, end = start + length;
      if (end > this.file.size) throw cutShort(this.file, this.subject, end);
      if (end > MAX_HEADER_BYTES) {
        throw this.damaged(`ends at byte ${end}, expected a header within ${MAX_HEADER_BYTES}`);
      }
      this.#window = this.file.read(start, Math.max(length, WINDOW_BYTES));
      this.#view = new DataView(this.#window.buffer);
      this.#windowStart = start;
      this.#at = 0;
    }
    this.#at += length;
    return this.#at - length;
  }
}

/** The UTF-16 units that a byte of UTF-8 adds, by its upper four bits. */
const UTF16_UNITS = Uint8Array.of(1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 2);
