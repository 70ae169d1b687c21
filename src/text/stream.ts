import { TroodonError } from "../errors.ts";
import type { Tokenizer } from "./tokenizer.ts";
import { shown } from "./vocabulary.ts";

/** How a {@link TextStream} begins and ends. */
export interface TextStreamOptions {
  /** The text ends just before the first of these to be completed. */
  readonly stop?: readonly string[];
  /** The ids begin a text, as a chat reply does, so SentencePiece's dummy space is dropped. */
  readonly startsText?: boolean;
}

/** Turns ids into text one by one. It never releases part of a character or of a stop string. */
export class TextStream {
  readonly #tokenizer: Tokenizer;
  readonly #stops: readonly string[];
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  #dropsSpace: boolean;
  #held = "";
  #stopped = false;

  constructor(tokenizer: Tokenizer, { stop = [], startsText = false }: TextStreamOptions = {}) {
    const isText = (text: unknown) => typeof text === "string" && text && text.isWellFormed();
    if (!Array.isArray(stop) || !stop.every(isText)) {
      throw new TroodonError(
        "invalid_argument",
        `Cannot stop at ${shown(stop)}: expected a list of non-empty strings`,
      );
    }
    this.#tokenizer = tokenizer;
    this.#stops = [...stop];
    this.#dropsSpace = startsText && tokenizer.addsSpace;
  }

  /** Whether a stop string has been met. Nothing is released after that. */
  get stopped(): boolean {
    return this.#stopped;
  }

  /** Takes the next id, and returns the text that is now safe to release. */
  push(id: number): string {
    return this.#release(this.#decoder.decode(this.#tokenizer.bytes(id), { stream: true }));
  }

  /** Returns the text that was held back. An unfinished character becomes U+FFFD. */
  finish(): string {
    const text = this.#release(this.#decoder.decode()) + this.#held;
    this.#held = "";
    return text;
  }

  #release(decoded: string): string {
    if (this.#stopped || decoded === "") return "";
    const text = this.#held + (this.#dropsSpace ? decoded.replace(/^ /, "") : decoded);
    this.#dropsSpace = false;
    const stopAt = firstCompleted(text, this.#stops);
    this.#stopped = stopAt !== undefined;
    const end = stopAt ?? firstBegun(text, this.#stops);
    this.#held = this.#stopped ? "" : text.slice(end);
    return text.slice(0, end);
  }
}

/** The start of the stop string that ends first, so that the cut into tokens does not matter. */
function firstCompleted(text: string, stops: readonly string[]): number | undefined {
  return stops.map((stop) => ({ start: text.indexOf(stop), length: stop.length }))
    .filter(({ start }) => start >= 0)
    .sort((a, b) => a.start + a.length - (b.start + b.length) || a.start - b.start)[0]?.start;
}

/** The start of the longest tail that may yet grow into a stop string. */
function firstBegun(text: string, stops: readonly string[]): number {
  let start = 0;
  while (start < text.length && !stops.some((stop) => stop.startsWith(text.slice(start)))) start++;
  return start;
}

/** The text that was encoded as these ids. Control tokens add nothing. */
export function decode(tokenizer: Tokenizer, ids: Iterable<number>): string {
  const stream = new TextStream(tokenizer, { startsText: true });
  let text = "";
  for (const id of ids) text += stream.push(id);
  return text + stream.finish();
}
