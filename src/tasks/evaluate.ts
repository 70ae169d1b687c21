// Scores a text as llama-perplexity does: it is cut into disjoint windows, and the second half of
// each is predicted from all that comes before it in the window.
import { TroodonError } from "../errors.ts";
import { exp, log } from "../numeric.ts";
import { BLOCK_SIZE, type Reductions } from "../sampling/reductions.ts";
import { checkedIds, checkFinite } from "./checks.ts";
import type { Runtime } from "./runtime.ts";

/** The reference's logits are held for this many positions at a time. */
const SLICE_POSITIONS = 256;

export interface EvaluateOptions {
  /** Tokens in a window. */
  readonly window: number;
  readonly maxWindows?: number;
  /** A model with the same vocabulary, to measure the divergence from. */
  readonly reference?: Runtime;
  readonly signal?: AbortSignal;
  readonly onProgress?: (windowsDone: number, windows: number) => void;
}

/** Means over the scored tokens, in nats. */
export interface Evaluation {
  readonly crossEntropy: number;
  readonly perplexity: number;
  readonly windows: number;
  readonly scoredTokens: number;
  /** KL(reference ‖ model). */
  readonly klDivergence?: number;
  readonly referencePerplexity?: number;
}

/** A softmax whose arrays are reused from one row to the next. */
class Softmax {
  /** Probabilities, times `total`. */
  readonly weights: Float32Array;
  total = 0;
  /** A token's log-probability is its logit less this. */
  logNormalizer = 0;
  readonly #blocks: Float32Array;

  constructor(readonly reductions: Reductions, size: number) {
    this.weights = new Float32Array(size);
    this.#blocks = new Float32Array(Math.ceil(size / BLOCK_SIZE));
  }

  set(logits: Float32Array): void {
    checkFinite(logits);
    this.reductions.blockMaxima(logits, this.#blocks);
    const max = this.#blocks.reduce((a, b) => Math.max(a, b));
    this.reductions.blockWeights(logits, max, 1, this.weights, this.#blocks);
    this.total = this.#blocks.reduce((a, b) => a + b);
    this.logNormalizer = max + log(this.total);
  }
}

function cutWindows(runtime: Runtime, ids: number[], options: EvaluateOptions): number[][] {
  const { window, maxWindows = Infinity, reference } = options;
  const count = Math.min(Math.floor(ids.length / window), maxWindows);
  if (window < 3 || count === 0) {
    throw new TroodonError(
      "invalid_argument",
      `Cannot evaluate ${ids.length} tokens in windows of ${window}: a window takes 3 tokens or ` +
        "more, and the text must fill one; use a longer text or another context",
    );
  }
  if (reference && reference.info.vocabulary !== runtime.info.vocabulary) {
    const [ours, theirs] = [runtime, reference].map(({ info }) =>
      `${info.vocabulary} in "${info.name}"`
    );
    const why = `their vocabularies differ, with ${ours} and ${theirs}`;
    throw new TroodonError("invalid_argument", `Cannot compare the models: ${why}`);
  }
  return Array.from(
    { length: count },
    (_, index) => ids.slice(index * window, (index + 1) * window),
  );
}

function encode(runtime: Runtime, text: string, reference?: Runtime): number[] {
  const ids = runtime.text.tokenizer.encode(text);
  const theirs = reference?.text.tokenizerIfAny?.encode(text) ?? ids;
  if (theirs.length === ids.length && theirs.every((id, i) => id === ids[i])) return ids;
  throw new TroodonError("invalid_argument", "Cannot compare the models: their tokenizers differ");
}

export async function evaluate(
  runtime: Runtime,
  text: string | readonly number[],
  options: EvaluateOptions,
): Promise<Evaluation> {
  const { window, reference, signal, onProgress } = options;
  const size = runtime.info.vocabulary;
  const ids = checkedIds(typeof text === "string" ? encode(runtime, text, reference) : text, size);
  const windows = cutWindows(runtime, ids, options);
  if (typeof text === "string" && runtime.text.tokenizer.addsBos) {
    for (const tokens of windows) tokens[0] = runtime.text.tokenizer.bos!;
  }
  const [ours, theirs] = [0, 1].map(() => new Softmax(runtime.reductions, size));
  const sums = { loss: 0, referenceLoss: 0, divergence: 0, tokens: 0 };

  function score(logits: Float32Array, target: number, referenceLogits?: Float32Array): undefined {
    ours.set(logits);
    sums.loss += ours.logNormalizer - logits[target];
    sums.tokens++;
    if (!referenceLogits) return;
    theirs.set(referenceLogits);
    sums.referenceLoss += theirs.logNormalizer - referenceLogits[target];
    let weightedGap = 0;
    for (let id = 0; id < size; id++) {
      weightedGap += theirs.weights[id] * (referenceLogits[id] - logits[id]);
    }
    sums.divergence += weightedGap / theirs.total + (ours.logNormalizer - theirs.logNormalizer);
  }

  onProgress?.(0, windows.length);
  for (const [index, tokens] of windows.entries()) {
    // Each slice takes the earlier positions from the prompt cache.
    for (let first = window >> 1; first < window - 1; first += SLICE_POSITIONS) {
      const prompt = tokens.slice(0, Math.min(first + SLICE_POSITIONS, window - 1));
      const job = { firstOutput: first, signal };
      const held: Float32Array[] = [];
      await reference?.engine.run({
        ...job,
        prompt: reference.promptIds(prompt, 0),
        accept: (logits) => void held.push(logits.slice()),
      });
      await runtime.engine.run({
        ...job,
        prompt: runtime.promptIds(prompt, 0),
        accept: (logits, position) => score(logits, tokens[position + 1], held[position - first]),
      });
    }
    onProgress?.(index + 1, windows.length);
  }
  const crossEntropy = sums.loss / sums.tokens;
  return {
    crossEntropy,
    perplexity: exp(crossEntropy),
    windows: windows.length,
    scoredTokens: sums.tokens,
    ...reference && {
      klDivergence: sums.divergence / sums.tokens,
      referencePerplexity: exp(sums.referenceLoss / sums.tokens),
    },
  };
}
