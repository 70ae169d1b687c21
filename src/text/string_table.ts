/**
 * Finds a string's index in a list. A `Map` of a large vocabulary takes several times longer to
 * build, and needs a new string for every look-up.
 */
export class StringTable {
  readonly #strings: readonly string[];
  /** Open addressing. A slot holds an index plus one, or zero when it is free. */
  readonly #slots: Int32Array;

  /** Of equal strings, the first is the one that is found. */
  constructor(strings: readonly string[]) {
    const slots = new Int32Array(4 << (31 - Math.clz32(strings.length + 1)));
    const mask = slots.length - 1;
    for (let index = 0; index < strings.length; index++) {
      const text = strings[index];
      if (text === "") continue;
      let slot = hash(SEED, text, 0, text.length) & mask;
      while (slots[slot] !== 0 && strings[slots[slot] - 1] !== text) slot = (slot + 1) & mask;
      slots[slot] ||= index + 1;
    }
    this.#strings = strings;
    this.#slots = slots;
  }

  /** The index of `text.slice(start, end)`, or -1. */
  find(text: string, start = 0, end: number = text.length): number {
    const mask = this.#slots.length - 1;
    for (let slot = hash(SEED, text, start, end);; slot++) {
      const index = this.#slots[slot & mask] - 1;
      if (index < 0) return -1;
      const found = this.#strings[index];
      if (found.length === end - start && holds(found, 0, text, start, end)) return index;
    }
  }

  /** The index of the two adjacent slices of `text` with a space between them, or -1. */
  findPair(text: string, start: number, middle: number, end: number): number {
    const mask = this.#slots.length - 1;
    const gap = middle - start;
    for (let slot = hash(mix(hash(SEED, text, start, middle), SPACE), text, middle, end);; slot++) {
      const index = this.#slots[slot & mask] - 1;
      if (index < 0) return -1;
      const found = this.#strings[index];
      if (
        found.length === end - start + 1 && found.charCodeAt(gap) === SPACE &&
        holds(found, 0, text, start, middle) && holds(found, gap + 1, text, middle, end)
      ) return index;
    }
  }
}

const SEED = 0x2545f491;
const SPACE = 0x20;

function mix(state: number, code: number): number {
  const product = Math.imul(state ^ code, 0x5bd1e995);
  return product ^ (product >>> 15);
}

function hash(state: number, text: string, start: number, end: number): number {
  for (let i = start; i < end; i++) state = mix(state, text.charCodeAt(i));
  return state;
}

function holds(found: string, at: number, text: string, start: number, end: number): boolean {
  for (let i = start; i < end; i++) if (found.charCodeAt(at++) !== text.charCodeAt(i)) return false;
  return true;
}
