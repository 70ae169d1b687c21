import { TroodonError } from "../errors.ts";
import { exp, log } from "../numeric.ts";
import { Histogram } from "./histogram.ts";
import { keepThrough, keepUntil, SORT_LIMIT, sortByRank, tokenReaching } from "./ranking.ts";
import { BLOCK_SIZE, type Reductions } from "./reductions.ts";
import { scratch } from "./scratch.ts";

const LOWEST_FLOAT32 = -3.4028234663852886e38;
/** When more than this share of the blocks have candidates, one pass over all is quicker. */
const WIDE_SHARE = 0.5;

const blockMaxima = scratch(Float32Array);
const blockSums = scratch(Float32Array);
const tokenWeights = scratch(Float32Array);
const candidates = scratch(Int32Array);

/** Each token's probability relative to the likeliest, with their sums by block and in all. */
interface Weights {
  readonly tokens: Float32Array;
  readonly blocks: Float32Array;
  readonly total: number;
}

/**
 * The softmax of one row of logits at a temperature. It reads only the blocks that matter to each
 * question. Its arrays are shared: a distribution lasts until the next one is made, and a set of
 * ids until the next is asked for.
 */
export class Distribution {
  readonly #logits: Float32Array;
  readonly #temperature: number;
  readonly #reductions: Reductions;
  readonly #maxima: Float32Array;
  readonly #max: number;
  #weights: Weights | undefined;

  constructor(logits: Float32Array, temperature: number, reductions: Reductions) {
    this.#logits = logits;
    // The inverse must be neither 0 nor infinite in float32. Nothing changes beyond these limits.
    this.#temperature = Math.min(Math.max(temperature, 1e-30), 1e30);
    this.#reductions = reductions;
    this.#maxima = blockMaxima(Math.ceil(logits.length / BLOCK_SIZE));
    reductions.blockMaxima(logits, this.#maxima);
    this.#max = this.#maxima.reduce((a, b) => Math.max(a, b), -Infinity);
    if (Number.isFinite(this.#max)) return;
    reductions.fetch?.(logits);
    throw unusable(logits);
  }

  /** The likeliest token. Ties go to the lower id. */
  argmax(): number {
    const block = this.#maxima.indexOf(this.#max);
    this.#reductions.fetch?.(this.#logits, [block]);
    return this.#logits.indexOf(this.#max, block * BLOCK_SIZE);
  }

  /** The natural logarithm of a token's probability. */
  logProbability(id: number): number {
    this.#reductions.fetch?.(this.#logits, [Math.floor(id / BLOCK_SIZE)]);
    return (this.#logits[id] - this.#max) / this.#temperature - log(this.#weigh().total);
  }

  /** The `count` likeliest tokens, in no particular order. Banned tokens are left out. */
  likeliest(count: number): Int32Array {
    // The `count` best blocks hold that many tokens at or above their least maximum. When there
    // are fewer blocks, the least maximum of all is still likely to let enough through.
    const maxima = this.#maxima.toSorted();
    let ids = this.#atLeast(maxima[Math.max(maxima.length - count, 0)]);
    if (ids.length < count) ids = this.#atLeast(-Infinity);
    return keepUntil(ids, this.#logits, count);
  }

  /** The one of {@link filtered} at which the running weight, likeliest first, reaches `u` of all. */
  drawFiltered(topK: number, topP: number, minP: number, u: number): number {
    const logits = this.#logits;
    if (topK > 0 && topK < logits.length) {
      return this.#drawByRank(this.filtered(topK, topP, minP), u);
    }
    const floor = this.#floor(topP, minP);
    const blocks = this.#blocksReaching(floor);
    if (blocks.length <= Math.max(1, WIDE_SHARE * this.#maxima.length)) {
      return this.#drawByRank(this.#nucleus(floor, topP), u);
    }
    const { tokens, total } = this.#weigh();
    this.#reductions.fetch?.(logits, [...this.#maxima.keys()]);
    const histogram = new Histogram(logits, tokens, this.#max, floor);
    return histogram.tokenReaching(
      u * histogram.weightReaching(topP < 1 ? topP * total : Infinity),
    );
  }

  /** The tokens that pass top-k (0 is off), then top-p, then min-p. */
  filtered(topK: number, topP: number, minP: number): Int32Array {
    const logits = this.#logits;
    if (topK === 0 || topK >= logits.length) return this.#nucleus(this.#floor(topP, minP), topP);
    let ids = this.likeliest(topK);
    if (topP < 1) ids = keepUntil(ids, logits, topP * this.#weightOf(ids), this.#weigh().tokens);
    return keepThrough(ids, logits, this.#logitWeighing(minP), logits.length);
  }

  /** A finite logit below which no token passes top-p and min-p. */
  #floor(topP: number, minP: number): number {
    const nucleus = topP < 1 ? this.#nucleusFloor(topP) : -Infinity;
    return Math.max(nucleus, this.#logitWeighing(minP), LOWEST_FLOAT32);
  }

  #nucleus(floor: number, topP: number): Int32Array {
    if (topP === 1) return this.#atLeast(floor);
    const { tokens, total } = this.#weigh();
    return keepUntil(this.#atLeast(floor), this.#logits, topP * total, tokens);
  }

  #drawByRank(ids: Int32Array, u: number): number {
    const logits = this.#logits;
    if (ids.length > SORT_LIMIT) {
      return tokenReaching(ids, logits, u * this.#weightOf(ids), this.#weigh().tokens);
    }
    // Byte models match their reference bit for bit only with this arithmetic, in this order.
    const largest = this.#max / this.#temperature;
    const running: number[] = [];
    let total = 0;
    for (const id of sortByRank(ids, logits)) {
      total += exp(logits[id] / this.#temperature - largest);
      running.push(total);
    }
    return ids[running.findIndex((sum) => sum >= u * total)];
  }

  /** The token at which the running weight, in id order, reaches the fraction `u`. */
  drawById(u: number): number {
    const { tokens, blocks, total } = this.#weigh();
    const block = locate(blocks, u * total);
    this.#reductions.fetch?.(this.#logits, [block.index]);
    const first = block.index * BLOCK_SIZE;
    return first + locate(tokens.subarray(first, first + BLOCK_SIZE), block.remainder).index;
  }

  #weigh(): Weights {
    if (this.#weights) return this.#weights;
    const tokens = tokenWeights(this.#logits.length);
    const blocks = blockSums(this.#maxima.length);
    this.#reductions.blockWeights(this.#logits, this.#max, 1 / this.#temperature, tokens, blocks);
    return this.#weights = { tokens, blocks, total: blocks.reduce((a, b) => a + b, 0) };
  }

  #weightOf(ids: Int32Array): number {
    const { tokens } = this.#weigh();
    let total = 0;
    for (let i = 0; i < ids.length; i++) total += tokens[ids[i]];
    return total;
  }

  #logitWeighing(weight: number): number {
    return this.#max + this.#temperature * log(weight);
  }

  /** A logit below which no token passes top-p. */
  #nucleusFloor(topP: number): number {
    const { total } = this.#weigh();
    // Even a whole vocabulary of tokens below this would weigh less than top-p leaves out.
    const negligible = this.#logitWeighing((1 - topP) * total / this.#logits.length);
    // Usually the best tokens of a few blocks are enough by themselves.
    const maxima = this.#maxima.toSorted();
    let missing = topP * total;
    for (let left = maxima.length - 1; left >= 0 && maxima[left] >= negligible; left--) {
      const weight = exp((maxima[left] - this.#max) / this.#temperature);
      missing -= weight;
      if (missing <= 0) return maxima[left];
      if (missing > left * weight) break;
    }
    return negligible;
  }

  #blocksReaching(floor: number): number[] {
    const blocks: number[] = [];
    for (let at = 0; at < this.#maxima.length; at++) if (this.#maxima[at] >= floor) blocks.push(at);
    return blocks;
  }

  /** The ids, in rising order, whose logits are finite and at least `floor`. */
  #atLeast(floor: number): Int32Array {
    const logits = this.#logits;
    const least = Math.max(floor, LOWEST_FLOAT32);
    const ids = candidates(logits.length);
    const blocks = this.#blocksReaching(least);
    this.#reductions.fetch?.(logits, blocks);
    let count = 0;
    for (const block of blocks) {
      const end = Math.min((block + 1) * BLOCK_SIZE, logits.length);
      for (let id = block * BLOCK_SIZE; id < end; id++) {
        ids[count] = id;
        count += +(logits[id] >= least);
      }
    }
    return ids.subarray(0, count);
  }
}

/**
 * Where the running total of `weights` reaches `target`, and how much of it falls in that entry.
 * If rounding leaves the total short, it is the last entry with any weight.
 */
function locate(weights: Float32Array, target: number): { index: number; remainder: number } {
  let index = 0;
  let before = 0;
  for (let i = 0, total = 0; i < weights.length && total < target; i++) {
    if (weights[i] === 0) continue;
    index = i;
    before = total;
    total += weights[i];
  }
  return { index, remainder: target - before };
}

function unusable(logits: Float32Array): TroodonError {
  const id = logits.findIndex((logit) => !(logit < Infinity));
  if (id < 0) {
    return new TroodonError(
      "invalid_argument",
      `Cannot sample: all ${logits.length} tokens are banned; leave at least one logit finite`,
    );
  }
  return new TroodonError(
    "not_finite",
    `Cannot sample: the logit of token ${id} is ${logits[id]}, where a finite number was ` +
      "expected; the model's weights may be damaged, or its activations overflowed",
  );
}
