// Measures speed as llama-bench does: random ids, no sampling, one warm-up, and prefill and decode
// each from the same depth.
import { Scheduler, type Sequence } from "../../engine/scheduler.ts";
import { throwIfAborted, TroodonError } from "../../errors.ts";
import { SeededGenerator } from "../../sampling/generator.ts";
import type { Runtime } from "../runtime.ts";

export interface Workload {
  /** Tokens of prefill and of decode, for each sequence. Either may be zero. */
  readonly prompt: number;
  readonly generate: number;
  readonly parallel: number;
  /** Tokens already in each sequence's cache. */
  readonly depth: number;
  readonly repeat: number;
}

/** Medians, summed over the parallel sequences, and the steps that all the runs took. */
export interface Throughput {
  readonly prefillTokensPerSecond: number;
  readonly decodeTokensPerSecond: number;
  readonly steps: number;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** A CLM has no cache: a prompt is so many windows, and each new byte takes a whole one. */
async function measureWindows(
  { engine, info: { context: window, vocabulary }, profile }: Runtime,
  { prompt, generate, parallel, repeat }: Workload,
  signal?: AbortSignal,
): Promise<Throughput> {
  const random = new SeededGenerator(1);
  const randomId = () => Math.floor(random.next() * vocabulary);
  async function windowsPerSecond(sequences: number, windows: number): Promise<number> {
    if (sequences * windows === 0) return 0;
    const began = performance.now();
    await Promise.all(Array.from({ length: sequences }, () => {
      let left = windows;
      const accept = () => --left > 0 ? randomId() : undefined;
      return engine.run({
        prompt: Array.from({ length: window }, randomId),
        window,
        signal,
        accept,
      });
    }));
    return sequences * windows / (performance.now() - began) * 1000;
  }
  await windowsPerSecond(parallel, 1);
  profile?.reset();
  const [prefill, decode]: number[][] = [[], []];
  for (let run = 0; run < repeat; run++) {
    prefill.push(window * await windowsPerSecond(parallel * Math.ceil(prompt / window), 1));
    decode.push(await windowsPerSecond(parallel, generate));
  }
  const { steps } = engine;
  return { prefillTokensPerSecond: median(prefill), decodeTokensPerSecond: median(decode), steps };
}

export async function measureThroughput(
  runtime: Runtime,
  workload: Workload,
  signal?: AbortSignal,
): Promise<Throughput> {
  const [{ executor, info, cacheBytes }, { prompt, generate, parallel, depth, repeat }] = [
    runtime,
    workload,
  ];
  if (runtime.graph.diffusion && generate > 0) {
    const why =
      "a diffusion model does not decode token by token; measure its prefill with --generate 0";
    throw new TroodonError("unsupported", `Cannot run the benchmark: ${why}`);
  }
  if (executor.program.wholeSequences) return await measureWindows(runtime, workload, signal);
  const longest = depth + Math.max(prompt, generate);
  if (longest > info.context) {
    throw new TroodonError(
      "context_length_exceeded",
      `Cannot run the benchmark: it reaches ${longest} tokens and the context holds ${info.context}`,
    );
  }
  const { limits } = executor;
  if (parallel > limits.outputs) {
    const why = `a step serves at most ${limits.outputs}`;
    throw new TroodonError("invalid_argument", `Cannot run ${parallel} sequences at once: ${why}`);
  }
  const scheduler = Scheduler.for<Sequence>(executor, { cacheBytes, promptCacheBytes: 0 });
  const random = new SeededGenerator(1);
  let steps = 0;

  /** Gives every sequence `count` more tokens, and computes the logits of the last. */
  async function extend(count: number): Promise<void> {
    const { sequences } = scheduler;
    for (const sequence of sequences) {
      for (let i = 0; i < count; i++) {
        sequence.tokens.push(Math.floor(random.next() * info.vocabulary));
      }
      sequence.nextOutput = sequence.tokens.length - 1;
    }
    while (sequences.some(({ nextOutput, tokens }) => nextOutput < tokens.length)) {
      throwIfAborted(signal);
      const step = scheduler.plan();
      if (step.length === 0) {
        throw new TroodonError("out_of_memory", "Cannot run the benchmark: its caches do not fit");
      }
      await executor.run(step.map(({ segment }) => segment));
      for (const scheduled of step) scheduler.commit(scheduled);
      steps++;
    }
  }

  async function rate(start: number, rounds: number, tokensPerRound: number): Promise<number> {
    if (rounds * tokensPerRound === 0) return 0;
    for (let i = 0; i < parallel; i++) scheduler.add({ tokens: [], nextOutput: 0, reused: 0 });
    if (start) await extend(start);
    const began = performance.now();
    for (let round = 0; round < rounds; round++) await extend(tokensPerRound);
    const seconds = (performance.now() - began) / 1000;
    for (const sequence of scheduler.sequences) scheduler.remove(sequence, false);
    return parallel * rounds * tokensPerRound / seconds;
  }

  await rate(0, 1, Math.min(longest, limits.rows));
  runtime.profile?.reset();
  const [prefill, decode]: number[][] = [[], []];
  for (let run = 0; run < repeat; run++) {
    prefill.push(await rate(depth, 1, prompt));
    decode.push(await rate(depth, generate, 1));
  }
  return { prefillTokensPerSecond: median(prefill), decodeTokensPerSecond: median(decode), steps };
}
