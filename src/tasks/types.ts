// The library's public types. Whatever is here is promised for good.
import type { SlotControls } from "../models/definition.ts";
import type { Progress } from "../progress.ts";
import type { DenoisingOptions } from "../sampling/denoising.ts";
import type { SamplingOptions } from "../sampling/options.ts";
import type { Message, ToolCall } from "../text/chat/messages.ts";
import type { CanvasPreview } from "./diffusion_types.ts";
import type { DraftOptions, Speculation } from "./draft_types.ts";
import type { Reader } from "./read/types.ts";
import type { Schema, Tool, ToolCallDelta, ToolChoice } from "./structured_types.ts";

/** A text, or token ids exactly as given. For a byte model the ids are bytes. */
export type Input = string | readonly number[] | Uint8Array;

/** How a model is loaded. Only `quantize`, `cacheType` and `context` can change its answers. */
export interface LoadOptions extends DraftOptions {
  /** Called while files download, the native library builds, and the weights load. */
  readonly onProgress?: (progress: Progress) => void;
  /** Stops the loading. An interrupted download resumes the next time. */
  readonly signal?: AbortSignal;
  /**
   * Converts float weights as they load, and gives a CLM int8 activations. Without it, a named
   * model runs as stored.
   */
  readonly quantize?: "q8_0" | "q4_0" | "q4_k" | "q6_k";
  /** The most tokens in one sequence. Default: the model's own. Memory is taken as it is used. */
  readonly context?: number;
  /** How keys and values are stored. Default `f16`, and `f32` for a ByteGPT. */
  readonly cacheType?: "f16" | "f32";
  /** Where the model runs. `cuda` fails rather than falling back. Default `auto`. */
  readonly device?: "auto" | "cpu" | "cuda";
  /** Default: the least of the physical cores, the affinity mask and the cgroup's quota. */
  readonly threads?: number;
  /** The instruction set. Default: the best that this CPU has. */
  readonly isa?: "scalar" | "avx2" | "avxvnni" | "avx512bw" | "avx512" | "amx" | "neon";
  /** The most rows in one step. Default 256, and 1024 for a diffusion model. */
  readonly batch?: number;
  /**
   * Memory in which finished calls keep their keys and values for later prompts that start the
   * same way. The latest call is kept whatever its size. 0 turns reuse off. Default 256 MiB.
   */
  readonly promptCacheBytes?: number;
  /**
   * What guesses tokens ahead, for the model to check several in one pass: `mtp` (its own head),
   * `lookup` (the text so far) or the name of a smaller model. Default `none`.
   */
  readonly draft?: string;
  /** A Jinja template to use in place of the model's own. */
  readonly chatTemplate?: string;
  /** Runs a CLM or ByteGPT file that goes on past its last known part, without that rest. */
  readonly ignoreTrailingBytes?: boolean;
}

/** What every call that runs the model accepts. */
export interface CallOptions extends SlotControls {
  /** Stops the call, which then fails with the code `aborted`. */
  readonly signal?: AbortSignal;
}

/** What a diffusion model needs for its logits. */
export interface LogitsOptions extends CallOptions {
  /** The ids that follow the prompt. The result then has the logits of each, row after row. */
  readonly canvas?: readonly number[];
  /** The bytes of PNG or JPEG files, one for each placeholder id in the prompt. */
  readonly images?: readonly Uint8Array[];
}

/** How one text is generated. */
export interface GenerateOptions extends SamplingOptions, CallOptions, DraftOptions {
  /** The most tokens. Default: up to an end token or the context, or 256 without end tokens. */
  readonly maxTokens?: number;
  /** The text ends just before the first of these. Reasoning and calls are not searched. */
  readonly stop?: string | readonly string[];
  /** Goes on past end tokens. */
  readonly ignoreEos?: boolean;
  /** For a diffusion model, in place of every sampling option but `seed`. */
  readonly denoising?: DenoisingOptions;
  /**
   * The text will be JSON that fits this, unless the finish reason is `length`. What cannot be
   * enforced is refused. The model does not see it, so say in the prompt what is wanted.
   */
  readonly schema?: Schema;
}

/** How one chat reply is generated. */
export interface ChatOptions extends GenerateOptions {
  /** Switches that the model's template reads, such as `{ enable_thinking: false }`. */
  readonly templateVariables?: Readonly<Record<string, unknown>>;
  /** What the model may call. Its template must have a known form for calls. */
  readonly tools?: readonly Tool[];
  /** Enforced while decoding. Default `auto`. */
  readonly toolChoice?: ToolChoice;
  /** False allows at most one call in a reply. Default true. */
  readonly parallelToolCalls?: boolean;
}

/** How a value is extracted. */
export interface ExtractOptions<Value = unknown>
  extends Omit<ChatOptions, "tools" | "toolChoice" | "parallelToolCalls"> {
  /** What the value must look like. */
  readonly schema: Schema<Value>;
}

/** An extracted value, and the generation that it was read from. */
export interface Extraction<Value = unknown> extends GenerationResult {
  /** The parsed JSON. A Standard Schema has validated and transformed it. */
  readonly value: Value;
}

/** A generated token. The optional fields are there when `logprobs` is set. */
export interface Token {
  /** Its id in the model's vocabulary. */
  readonly id: number;
  /** The natural logarithm of its probability, before any sampling option. */
  readonly logprob?: number;
  /** The likeliest tokens, best first. */
  readonly alternatives?: readonly { readonly id: number; readonly logprob: number }[];
}

/** One part of a stream. The texts of all pieces join to the result's text. */
export interface Piece {
  /** Whole characters only. Empty while a character or a possible stop string is unfinished. */
  readonly text: string;
  /** The tokens generated since the last piece. */
  readonly tokens: readonly Token[];
  /** The next part of what the model thinks before it answers. */
  readonly reasoning?: string;
  /** The next parts of its tool calls. */
  readonly toolCalls?: readonly ToolCallDelta[];
  /** Set if a drafter had guessed them. */
  readonly drafted?: boolean;
  /** From a diffusion model, the block that is still settling. Such a piece has no text. */
  readonly canvas?: CanvasPreview;
}

/** Token counts of one call. */
export interface Usage {
  /** Tokens in the prompt, the template's included. */
  readonly promptTokens: number;
  /** How many of those came from the prompt cache. */
  readonly cachedTokens: number;
  /** Tokens generated, an end token included. */
  readonly completionTokens: number;
}

/** A finished generation. */
export interface GenerationResult {
  /** The new text, without a reply's reasoning and calls. Empty if the model has no tokenizer. */
  readonly text: string;
  /** What the model thought before it answered, if anything. */
  readonly reasoning?: string;
  /** The calls that it made, if any. */
  readonly toolCalls?: ToolCall[];
  /** The new tokens, with the end token if there was one. */
  readonly ids: number[];
  /** Each new token with its probabilities, when `logprobs` is set. */
  readonly logprobs?: Token[];
  /**
   * `stop`: an end token or a stop string. `length`: `maxTokens` or the end of the context.
   * `tool_calls`: the reply ended with whole calls. `cancelled`: the loop over the pieces was left early.
   */
  readonly finishReason: "stop" | "length" | "tool_calls" | "cancelled";
  /** How many tokens went in and came out. */
  readonly usage: Usage;
  /** Gives this result again when passed as the option. */
  readonly seed: number;
  /** There when the model was loaded with a `draft`. */
  readonly speculation?: Speculation;
}

/**
 * A text being generated. It starts at once, and can be streamed, awaited or both. Leaving the loop
 * early stops it. Every failure, bad arguments included, surfaces in the loop and in `result()`.
 */
export interface Generation extends AsyncIterable<Piece> {
  /** Waits for the end. */
  result(): Promise<GenerationResult>;
}

/** Where a model is tapped. */
export interface TapOptions extends CallOptions {
  /**
   * `hidden` (the default): after the final norm. `logits`: those of every token, without a CLM's
   * lane. A number: after that many layers, so 0 is what enters the first.
   */
  readonly at?: "hidden" | "logits" | number;
}

/** A model's inner values for each token of a text. */
export interface Tap {
  /** The tokens, one for each row. */
  readonly ids: number[];
  /** The number of rows, and the values in each. */
  readonly shape: readonly [number, number];
  /** Row after row. */
  readonly values: Float32Array;
  /** The bytes of a .npy file, for `numpy.load`. */
  toNpy(): Uint8Array;
}

/** How a text is scored. */
export interface EvaluateOptions extends CallOptions {
  /** Tokens in a window. Default 512, or the context if that is less. A byte model has its own. */
  readonly window?: number;
  /** The most windows to score. A byte model spreads them over the text. Default: all of it. */
  readonly maxWindows?: number;
  /** For byte models, `series` is anima's inexact logarithm. Default `accurate`. */
  readonly logarithm?: "accurate" | "series";
}

/** Means over the scored tokens, in nats. The optional fields are there for byte models. */
export interface Evaluation {
  /** The mean of minus the logarithm of each token's probability. */
  readonly crossEntropy: number;
  /** e to the cross-entropy. */
  readonly perplexity: number;
  /** Tokens in a window. */
  readonly window: number;
  /** How many windows were scored. */
  readonly windows: number;
  /** How many tokens were scored. */
  readonly scoredTokens: number;
  /** The cross-entropy of a guess that knows nothing. */
  readonly uniform?: number;
  /** That of the same logits against each window's targets reversed. */
  readonly shuffled?: number;
  /** Whether the cross-entropy is below `uniform`. */
  readonly belowUniform?: boolean;
  /** Whether it is below `shuffled`. */
  readonly belowShuffled?: boolean;
  /** The verdict: whether it is below both. */
  readonly green?: boolean;
}

/** What a loaded model is, and what it runs on. */
export interface ModelInfo {
  /** The name that it was loaded by. */
  readonly name: string;
  /** Such as `llama` or `gpt2`. */
  readonly architecture: string;
  /** The number of logits. */
  readonly vocabulary: number;
  /** The most tokens in one sequence. A byte model sees this many, and goes on past them. */
  readonly context: number;
  /** Where it runs. */
  readonly device: string;
  /** Why `auto` chose the CPU although there is a GPU. */
  readonly deviceNote?: string;
  /** The instruction set of its kernels, or a GPU's architecture, such as `sm_90`. */
  readonly isa: string;
  /** The size of its thread pool. */
  readonly threads: number;
}

/** A loaded model. Concurrent calls are batched together, and do not change each other's bits. */
export interface Model extends AsyncDisposable, Reader {
  /** What the model is, and what it runs on. */
  readonly info: ModelInfo;
  /** Answers a conversation, laid out by the model's own template. */
  chat(messages: readonly Message[], options?: ChatOptions): Generation;
  /** Continues a text, or token ids exactly as given. */
  generate(prompt: Input, options?: GenerateOptions): Generation;
  /**
   * Asks for a value that fits the schema, which the model is shown, and parses it. A model with no
   * chat template continues the text as it is.
   */
  extract<Value = unknown>(
    input: string | readonly Message[],
    options: ExtractOptions<Value>,
  ): Promise<Extraction<Value>>;
  /** The logits of the token that follows a text or token ids, or those of a canvas. */
  logits(prompt: Input, options?: LogitsOptions): Promise<Float32Array>;
  /** Hidden states or logits for every token. The tokens are taken whole and unpadded. */
  tap(prompt: Input, options?: TapOptions): Promise<Tap>;
  /** Measures how well the model predicts a text. */
  evaluate(text: Input, options?: EvaluateOptions): Promise<Evaluation>;
  /**
   * Encodes text, with the model's BOS or EOS unless `addSpecial` is false. What spells a control
   * token stays text unless `parseSpecial` is set.
   */
  tokenize(
    text: string,
    options?: { readonly addSpecial?: boolean; readonly parseSpecial?: boolean },
  ): number[];
  /** The text of token ids. Control tokens add nothing. */
  detokenize(ids: readonly number[] | Uint8Array): string;
  /** The bytes that one token adds to a text. They may be part of a character. */
  tokenBytes(id: number): Uint8Array;
  /** Fails the running calls and frees the native memory. Later calls throw. */
  dispose(): Promise<void>;
}
