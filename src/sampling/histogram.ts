import { keepUntil, tokenReaching } from "./ranking.ts";
import { scratch } from "./scratch.ts";

const BUCKETS = 2048;
/** These take the tokens that are left out, in turns, so that no sum waits for the last. */
const SPARE = 16;
const NONE = -1;

const bucketTotals = scratch(Float64Array);
const firstMembers = scratch(Int32Array);
const nextMembers = scratch(Int32Array);
const bucketMembers = scratch(Int32Array);

/**
 * The tokens with logits from `high` down to `low`, put in buckets by one pass over the vocabulary.
 * A question about their ranks then reads only one bucket. It lasts until the next one is made.
 */
export class Histogram {
  readonly #logits: Float32Array;
  readonly #weights: Float32Array;
  readonly #totals = bucketTotals(BUCKETS + SPARE).fill(0);
  readonly #first = firstMembers(BUCKETS + SPARE).fill(NONE);
  readonly #next: Int32Array;

  /** `high` is the largest logit, and `low` is finite. */
  constructor(logits: Float32Array, weights: Float32Array, high: number, low: number) {
    this.#logits = logits;
    this.#weights = weights;
    const next = this.#next = nextMembers(logits.length);
    const [totals, first] = [this.#totals, this.#first];
    const scale = high > low ? (BUCKETS - 0.5) / (high - low) : 0;
    // Backwards, so that each bucket's list rises.
    for (let id = logits.length - 1; id >= 0; id--) {
      const logit = logits[id];
      // Arithmetic instead of a branch, which would be unpredictable. Negating would give -0, a float.
      const kept = +(logit < low) - 1;
      const bucket = (((high - logit) * scale) & kept) | ((BUCKETS + id % SPARE) & ~kept);
      totals[bucket] += weights[id];
      next[id] = first[bucket];
      first[bucket] = id;
    }
  }

  /** The token at which the running weight, likeliest first, reaches `target`; else the last. */
  tokenReaching(target: number): number {
    const { ids, before } = this.#bucketReaching(target);
    return tokenReaching(ids, this.#logits, target - before, this.#weights);
  }

  /** The running weight at that token, its own included. */
  weightReaching(target: number): number {
    const { ids, before } = this.#bucketReaching(target);
    const kept = keepUntil(ids, this.#logits, target - before, this.#weights);
    return kept.reduce((sum, id) => sum + this.#weights[id], before);
  }

  #bucketReaching(target: number): { ids: Int32Array; before: number } {
    let bucket = 0;
    let before = 0;
    for (let at = 1; at < BUCKETS && before + this.#totals[bucket] < target; at++) {
      if (this.#first[at] === NONE) continue;
      before += this.#totals[bucket];
      bucket = at;
    }
    const ids = bucketMembers(this.#logits.length);
    let count = 0;
    for (let id = this.#first[bucket]; id !== NONE; id = this.#next[id]) ids[count++] = id;
    return { ids: ids.subarray(0, count), before };
  }
}
