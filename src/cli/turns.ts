import process from "node:process";
import { createInterface, type Interface } from "node:readline";

/** What the user says: a line at a time, except that lines pasted into a terminal stay together. */
export class Turns implements AsyncIterable<string>, Disposable {
  readonly isTerminal: boolean = Deno.stdin.isTerminal();
  readonly #lines: Interface;
  readonly #turns: ReadableStream<string>;
  #isOpen = true;
  #pastedBreaks = 0;
  #pasted = "";

  /** A terminal that is being read sends Ctrl-C as a key, and not as a signal. */
  constructor(onCtrlC: () => void) {
    const { stdin: input, stderr: output } = process;
    this.#lines = createInterface({ input, output, terminal: this.isTerminal });
    this.#lines.on("SIGINT", onCtrlC);
    // Keys come one at a time, so a line break with more behind it in the same read was pasted.
    input.prependListener("data", (read) => {
      if (this.isTerminal) {
        this.#pastedBreaks = `${read}`.match(/(\r\n|\r(?!\n)|\n)(?!$)/g)?.length ?? 0;
      }
    });
    this.#turns = new ReadableStream({
      start: (turns) => {
        this.#lines.on("line", (line) => {
          const isPasted = this.#pastedBreaks-- > 0;
          if (!isPasted) turns.enqueue(this.#pasted + line);
          this.#pasted = isPasted ? `${this.#pasted}${line}\n` : "";
        }).on("close", () => {
          this.#isOpen = false;
          turns.close();
        });
      },
    });
  }

  /** Shows the prompt. */
  invite(): void {
    if (this.isTerminal && this.#isOpen) this.#lines.prompt();
  }

  /** Drops what has been typed but not sent. With nothing to drop, it ends the turns. */
  discardOrClose(): void {
    if (!this.#lines.line && !this.#pasted) return this.#lines.close();
    this.#pasted = "";
    this.#lines.write(null, { ctrl: true, name: "e" });
    this.#lines.write(null, { ctrl: true, name: "u" });
  }

  [Symbol.asyncIterator](): AsyncIterator<string> {
    return this.#turns.values({ preventCancel: true });
  }

  [Symbol.dispose](): void {
    this.#lines.close();
  }
}
