const GOLDEN_RATIO = 0x9e3779b9;

/** A 32-bit xorshift generator. Each sequence owns one, so that nothing else shifts its draws. */
export class SeededGenerator {
  #state: number;

  /** `seed` is any safe integer, taken modulo 2³². */
  constructor(seed: number) {
    let z = (seed >>> 0) + GOLDEN_RATIO;
    z = Math.imul(z ^ z >>> 16, 0x85ebca6b);
    z = Math.imul(z ^ z >>> 13, 0xc2b2ae35);
    // Xorshift never leaves the state 0.
    this.#state = z ^ z >>> 16 || GOLDEN_RATIO;
  }

  /** Takes one step and returns a number strictly between 0 and 1. */
  next(): number {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 0x1_0000_0000;
  }
}
