// Decides what each step holds. It is plain data and needs no model to run.
import { TroodonError } from "../errors.ts";
import type { Segment } from "../graph/executor.ts";
import type { StepLimits } from "../graph/memory_plan.ts";
import { describeBytes } from "../units.ts";
import type { PagePool } from "./page_pool.ts";
import { PromptCache } from "./prompt_cache.ts";
import { SequenceCache } from "./sequence_cache.ts";

/** A call's tokens, as far as they are known. */
export interface Sequence {
  readonly tokens: number[];
  /** The first position whose result is still wanted. So is that of every later one. */
  nextOutput: number;
  /** How many tokens came from another call's cache. */
  reused: number;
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
}

/** Thrown when the oldest sequence cannot grow even with the whole cache to itself. */
export class NoRoomError<S> extends TroodonError {
  constructor(readonly sequence: S, tokens: number, budgetBytes: number) {
    super(
      "out_of_memory",
      `Cannot go on past ${tokens} tokens: their cache fills the ${describeBytes(budgetBytes)} ` +
        "that was free when the model loaded; use a shorter text or a smaller model",
    );
  }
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
    this.#options = options;
    this.#finished = new PromptCache(options.promptCacheBytes);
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

  /** The next step: a row for each sequence that is decoding, and prompts in the rest. */
  plan(): Scheduled<S>[] {
    const step = new Map<S, Segment>();
    let { rows, outputs } = this.#options.limits;
    // No more sequences hold pages than one step can serve.
    const admitted = [...this.#caches].slice(0, outputs);
    const isDecoding = ([sequence, cache]: [S, SequenceCache]) =>
      Number(cache.tokens.length > 0 && sequence.tokens.length - cache.tokens.length === 1);
    for (const [sequence, cache] of admitted.toSorted((a, b) => isDecoding(b) - isDecoding(a))) {
      if (rows === 0 || outputs === 0) break;
      if (cache.tokens.length === 0) {
        if (this.#crowded && sequence !== admitted[0][0]) continue;
        this.#reusePrefix(sequence, cache);
      }
      const position = cache.tokens.length;
      const end = Math.min(sequence.tokens.length, position + rows, sequence.nextOutput + outputs);
      if (end === position || !this.#makeRoom(sequence, cache, end - position, step)) continue;
      const tokens = sequence.tokens.slice(position, end);
      const wanted = Math.max(0, end - sequence.nextOutput);
      step.set(sequence, { tokens, position, pages: cache.pages, outputs: wanted });
      rows -= tokens.length;
      outputs -= wanted;
    }
    return [...step].map(([sequence, segment]) => ({ sequence, segment }));
  }

  /** Records that a step has run. */
  commit({ sequence, segment }: Scheduled<S>): void {
    this.#caches.get(sequence)!.append(segment.tokens);
    sequence.nextOutput += segment.outputs;
  }

  #reusePrefix(sequence: S, cache: SequenceCache): void {
    if (this.#options.promptCacheBytes === 0 || !this.#pool.hasRoom(1)) return;
    let best = cache;
    let most = 0;
    for (const other of [...this.#finished.entries, ...this.#caches.values()]) {
      const length = other.reusable(sequence.tokens, sequence.nextOutput);
      if (length > most) [best, most] = [other, length];
    }
    cache.adopt(best, most);
    sequence.reused = most;
  }

  /**
   * Frees finished caches, and then those of younger sequences. These compute their tokens again
   * later, which gives the same bits.
   */
  #makeRoom(sequence: S, cache: SequenceCache, count: number, step: Map<S, Segment>): boolean {
    while (!this.#pool.hasRoom(cache.pagesNeeded(count))) {
      if (this.#finished.dropOldest()) continue;
      this.#crowded = true;
      const all = [...this.#caches];
      const rank = all.findIndex(([other]) => other === sequence);
      const victim = all.slice(rank + 1).findLast(([, { pages }]) => pages[0].length > 0);
      if (!victim && rank > 0) return false;
      if (!victim) throw new NoRoomError(sequence, cache.tokens.length, this.#pool.budgetBytes);
      victim[1].clear();
      step.delete(victim[0]);
    }
    cache.reserve(count);
    return true;
  }
}
