export const INTERRUPTED_EXIT_CODE = 130;

/** Turns Ctrl-C into an abort. A second one, before the first has been dealt with, exits. */
export class Interrupts {
  #controller = new AbortController();

  constructor() {
    Deno.addSignalListener("SIGINT", () => this.interrupt());
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  interrupt(): void {
    if (this.signal.aborted) Deno.exit(INTERRUPTED_EXIT_CODE);
    this.#controller.abort();
  }

  /** Carries on after an interrupt, with a new signal. */
  resume(): void {
    this.#controller = new AbortController();
  }
}
