// Decides what each step holds. It is plain data and needs no model to run.
import { TroodonError } from "../errors.ts";
import { PAGE_TOKENS, type Segment, type SequenceSettings } from "../graph/executor.ts";
import type { StepLimits } from "../graph/memory_plan.ts";
import { describeBytes } from "../units.ts";
import type { PagePool } from "./page_pool.ts";
import { PromptCache } from "./prompt_cache.ts";
import { commonPrefix, SequenceCache } from "./sequence_cache.ts";

/** A call's tokens, as far as they are known. */
export interface Sequence {
  readonly tokens: number[];
  /** The first position whose result is still wanted. So is that of every later one. */
  nextOutput: number;
  /** How many tokens came from another call's cache. */
  reused: number;
  readonly settings?: SequenceSettings;
}

export interface Scheduled<S> {
  readonly sequence: S;
  readonly segment: Segment;
}

export interface SchedulerOptions {
  readonly limits: StepLimits;
  /** The window of each cache table. */
  readonly windows: readonly number[];
  readonly promptCacheBytes: number;
  /** A sequence goes into a step whole or waits, and nothing of it is reused. Each must fit one. */
  readonly wholeSequences?: boolean;
}

function noRoomError(tokens: number, budgetBytes: number): TroodonError {
  return new TroodonError(
    "out_of_memory",
    `Cannot go on past ${tokens} tokens: their cache fills the ${describeBytes(budgetBytes)} ` +
      "that was free when the model loaded; use a shorter text or a smaller model",
  );
}

export class Scheduler<S extends Sequence> {
  /** In order of arrival, which is also the order of priority. */
  readonly #caches = new Map<S, SequenceCache>();
  readonly #pool: PagePool;
  readonly #options: SchedulerOptions;
  readonly #finished: PromptCache;
  /** Set when memory ran out: nothing starts until something ends, or it would be evicted again. */
  #crowded = false;

  constructor(pool: PagePool, options: SchedulerOptions) {
    this.#pool = pool;
    this.#options = options.wholeSequences ? { ...options, promptCacheBytes: 0 } : options;
    this.#finished = new PromptCache(this.#options.promptCacheBytes);
  }

  get sequences(): S[] {
    return [...this.#caches.keys()];
  }

  add(sequence: S): void {
    this.#caches.set(sequence, new SequenceCache(this.#pool, this.#options.windows));
  }

  /** Ends a sequence, keeping its cache for later prompts. No step may be running. */
  remove(sequence: S, keepCache: boolean): void {
    const cache = this.#caches.get(sequence)!;
    this.#caches.delete(sequence);
    this.#crowded = false;
    if (keepCache) this.#finished.keep(cache);
    else cache.clear();
  }

  /** Slides a sequence on by one token. That changes every position, so its cache is of no use. */
  dropOldestToken(sequence: S): void {
    sequence.tokens.shift();
    sequence.nextOutput--;
    this.#caches.get(sequence)!.clear();
  }

  /** Frees the caches of finished sequences. */
  forgetFinished(): void {
    while (this.#finished.dropOldest());
  }

  /**
   * The next step: a row for each sequence that is decoding, and prompts in the rest. If a sequence
   * cannot get its pages, the error is thrown, or goes to `onFailure` and the step is empty. That
   * sequence must then be removed without its cache.
   */
  plan(onFailure?: (sequence: S, error: unknown) => void): Scheduled<S>[] {
    const step = new Map<S, Segment>();
    let { rows, outputs } = this.#options.limits;
    // No more sequences hold pages than one step can serve.
    const admitted = [...this.#caches].slice(0, outputs);
    const isDecoding = ([sequence, cache]: [S, SequenceCache]) =>
      Number(cache.tokens.length > 0 && sequence.tokens.length - cache.tokens.length === 1);
    for (const [sequence, cache] of admitted.toSorted((a, b) => isDecoding(b) - isDecoding(a))) {
      if (rows === 0 || outputs === 0) break;
      if (this.#crowded && cache.tokens.length === 0 && sequence !== admitted[0][0]) continue;
      try {
        const segment = this.#nextSegment(sequence, cache, { rows, outputs }, step);
        if (!segment) continue;
        step.set(sequence, segment);
        rows -= segment.tokens.length;
        outputs -= segment.outputs;
      } catch (error) {
        if (!onFailure) throw error;
        onFailure(sequence, error);
        return [];
      }
    }
    return [...step].map(([sequence, segment]) => ({ sequence, segment }));
  }

  /** Records that a step has run. */
  commit({ sequence, segment }: Scheduled<S>): void {
    this.#caches.get(sequence)!.append(segment.tokens);
    sequence.nextOutput += segment.outputs;
  }

  /** As much of a sequence as fits what is `left` of the step, with its pages reserved. */
  #nextSegment(
    sequence: S,
    cache: SequenceCache,
    left: StepLimits,
    step: Map<S, Segment>,
  ): Segment | undefined {
    if (cache.tokens.length === 0 && !this.#start(sequence, cache, step)) return undefined;
    const { tokens, nextOutput, settings } = sequence;
    const position = cache.tokens.length;
    const most = Math.min(tokens.length, position + left.rows, nextOutput + left.outputs);
    if (this.#options.wholeSequences && most < tokens.length) return undefined;
    const end = position + this.#reserve(sequence, cache, most - position, step);
    if (end === position) return undefined;
    const outputs = Math.max(0, end - nextOutput);
    return {
      tokens: tokens.slice(position, end),
      position,
      pages: cache.pages,
      outputs,
      ...settings,
    };
  }

  /**
   * Takes over the longest prefix that any cache has. False if the sequence had better wait, since
   * this step computes at least a page more of its prompt for another.
   */
  #start(sequence: S, cache: SequenceCache, step: Map<S, Segment>): boolean {
    if (this.#options.promptCacheBytes === 0) return true;
    const { tokens, nextOutput } = sequence;
    const canCopyPage = this.#pool.hasRoom(1);
    let best = cache;
    let most = 0;
    for (const other of [...this.#finished.entries, ...this.#caches.values()]) {
      let length = other.reusable(tokens, nextOutput);
      if (!canCopyPage) length = other.reusable(tokens, length - length % PAGE_TOKENS);
      if (length > most) [best, most] = [other, length];
    }
    for (const [other, { position, tokens: { length } }] of step) {
      const common = commonPrefix(tokens, other.tokens, Math.min(nextOutput, position + length));
      if (common - Math.max(most, position) >= PAGE_TOKENS) return false;
    }
    cache.adopt(best, most);
    sequence.reused = most;
    return true;
  }

  /**
   * Gets pages for up to `count` more tokens, and returns for how many. To make room it frees
   * finished caches, and then those of younger sequences. These compute their tokens again later,
   * which gives the same bits.
   */
  #reserve(sequence: S, cache: SequenceCache, count: number, step: Map<S, Segment>): number {
    while (!this.#pool.hasRoom(cache.pagesNeeded(count))) {
      if (this.#finished.dropOldest()) continue;
      this.#crowded = true;
      const all = [...this.#caches];
      const rank = all.findIndex(([other]) => other === sequence);
      const victim = all.slice(rank + 1).findLast(([, { pages }]) => pages[0].length > 0);
      if (victim) {
        victim[1].clear();
        step.delete(victim[0]);
      } else if (rank > 0) return 0;
      // Sliding layers give pages back after each step, so shorter steps can go further.
      else if (count > 1) count >>= 1;
      else throw noRoomError(cache.tokens.length, this.#pool.budgetBytes);
    }
    cache.reserve(count);
    return count;
  }
}
