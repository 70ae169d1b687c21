import { Distribution } from "./distribution.ts";
import { SeededGenerator } from "./generator.ts";
import type { SamplingSettings } from "./options.ts";
import { sortByRank } from "./ranking.ts";
import type { Reductions } from "./reductions.ts";
import { scratch } from "./scratch.ts";

/** A chosen token. The other fields are present when `logprobs` is set. */
export interface Choice {
  readonly id: number;
  /** The natural logarithm of its probability under the model's raw logits. */
  readonly logprob?: number;
  /** The likeliest tokens under the raw logits, best first. The chosen one may be among them. */
  readonly alternatives?: { readonly id: number; readonly logprob: number }[];
}

const adjustedLogits = scratch(Float32Array);

/** Masks mostly allow very few tokens or nearly all, so it starts from the nearer extreme. */
function copyAllowed(from: Float32Array, mask: Int32Array, to: Float32Array): void {
  let empty = 0;
  for (let word = 0; word < mask.length; word++) if (mask[word] === 0) empty++;
  const isSparse = 2 * empty > mask.length;
  if (isSparse) to.fill(-Infinity);
  else to.set(from);
  for (let word = 0; word < mask.length; word++) {
    for (let bits = isSparse ? mask[word] : ~mask[word]; bits !== 0; bits &= bits - 1) {
      const id = 32 * word + 31 - Math.clz32(bits & -bits);
      if (id < to.length) to[id] = isSparse ? from[id] : -Infinity;
    }
  }
}

/** Chooses the tokens of one sequence. It owns that sequence's generator and history. */
export class Sampler {
  readonly #settings: SamplingSettings;
  readonly #reductions: Reductions;
  readonly #generator: SeededGenerator;
  /** How often each token is in the output; 0 for those in the prompt alone. */
  readonly #counts = new Map<number, number>();
  readonly #penalizes: boolean;

  constructor(settings: SamplingSettings, reductions: Reductions, promptIds: readonly number[]) {
    const { seed, repetitionPenalty, presencePenalty, frequencyPenalty } = settings;
    this.#settings = settings;
    this.#reductions = reductions;
    this.#generator = new SeededGenerator(seed);
    this.#penalizes = repetitionPenalty !== 1 || presencePenalty !== 0 || frequencyPenalty !== 0;
    if (repetitionPenalty !== 1) { for (const id of promptIds) this.#counts.set(id, 0); }
  }

  /**
   * Chooses the next token and counts it as output. The generator takes exactly one step, or none
   * at temperature 0. A logit of -Infinity bans its token. `logits` is left unchanged.
   * `mask` has a bit for each token, and bans those whose bit is 0.
   */
  next(logits: Float32Array, mask?: Int32Array): Choice {
    const id = this.#choose(this.#adjusted(logits, mask));
    if (this.#penalizes) this.#counts.set(id, (this.#counts.get(id) ?? 0) + 1);
    const { logprobs } = this.#settings;
    return logprobs === undefined ? { id } : this.#scored(id, logits, logprobs);
  }

  #adjusted(raw: Float32Array, mask?: Int32Array): Float32Array {
    const { logitBias, repetitionPenalty, presencePenalty, frequencyPenalty } = this.#settings;
    if (logitBias.size === 0 && this.#counts.size === 0 && !mask) return raw;
    this.#reductions.fetch?.(raw);
    const logits = adjustedLogits(raw.length);
    if (mask) copyAllowed(raw, mask, logits);
    else logits.set(raw);
    logitBias.forEach((amount, id) => logits[id] += amount);
    this.#counts.forEach((count, id) => {
      logits[id] = logits[id] > 0 ? logits[id] / repetitionPenalty : logits[id] * repetitionPenalty;
      if (count > 0) logits[id] -= presencePenalty + count * frequencyPenalty;
    });
    return logits;
  }

  #choose(logits: Float32Array): number {
    const { temperature, topK, topP, minP, sortedDraw } = this.#settings;
    const distribution = new Distribution(logits, temperature, this.#reductions);
    if (temperature === 0) return distribution.argmax();
    const u = this.#generator.next();
    if (!sortedDraw) return distribution.drawById(u);
    return distribution.drawFiltered(topK, topP, minP, u);
  }

  #scored(id: number, logits: Float32Array, count: number): Choice {
    const distribution = new Distribution(logits, 1, this.#reductions);
    const score = (id: number) => ({ id, logprob: distribution.logProbability(id) });
    const likeliest = count > 0 ? sortByRank(distribution.likeliest(count), logits) : [];
    return { ...score(id), alternatives: Array.from(likeliest, score) };
  }
}
