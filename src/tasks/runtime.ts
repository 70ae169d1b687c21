import { CpuDevice } from "../backend/cpu/device.ts";
import { CpuExecutor } from "../backend/cpu/executor.ts";
import { memoryNeed } from "../backend/cpu/layout.ts";
import { Engine } from "../engine/engine.ts";
import { systemError, TroodonError } from "../errors.ts";
import { type Executor, PAGE_TOKENS } from "../graph/executor.ts";
import { type GenerationDefaults, generationDefaults } from "../models/generation_defaults.ts";
import type { Reductions } from "../sampling/reductions.ts";
import { describeBytes } from "../units.ts";
import { checkedIds } from "./checks.ts";
import { ModelText } from "./model_text.ts";
import { type OpenModel, openModel } from "./open_model.ts";
import type { LoadOptions, ModelInfo } from "./types.ts";

const PROMPT_CACHE_BYTES = 256 << 20;
/** Left for the tokenizer, the threads' scratch memory and the JavaScript heap. */
const RESERVE_BYTES = 128 << 20;

/** Returns how much of the `available` bytes is left for the cache, or refuses the model. */
export function cacheBudget(model: OpenModel, available: number): number {
  const { weights, activations, cache } = memoryNeed(
    model.program,
    model.limits,
    model.cacheType,
    PAGE_TOKENS,
  );
  const left = available - weights - activations - RESERVE_BYTES;
  if (left >= cache) return left;
  const working = activations + cache + RESERVE_BYTES;
  throw new TroodonError(
    "out_of_memory",
    `Cannot load "${model.name}": it needs ${describeBytes(weights + working)} of memory ` +
      `(${describeBytes(weights)} of weights and ${describeBytes(working)} to work in), but only ` +
      `${describeBytes(available)} is available; free some, or use a smaller or quantized model`,
  );
}

// Frees the native side of a runtime that was dropped without being disposed. A running step keeps
// its engine reachable, so this cannot happen under one.
const abandoned = new FinalizationRegistry<() => void>((free) => free());

function freeing(executor: Executor, device: CpuDevice): () => void {
  return () => {
    executor.dispose();
    device[Symbol.dispose]();
  };
}

/** A model in memory, with everything that the tasks need to run it. */
export class Runtime {
  readonly info: ModelInfo;
  readonly trainedContext: number;
  readonly defaults: GenerationDefaults;
  readonly engine: Engine;
  readonly reductions: Reductions;
  readonly #free: () => void;

  private constructor(
    model: OpenModel,
    device: CpuDevice,
    readonly executor: Executor,
    readonly text: ModelText,
    readonly cacheBytes: number,
    promptCacheBytes: number,
  ) {
    const { name, architecture, program, context } = model;
    const { isa, threads } = device;
    const what = { architecture: architecture.modelTypes[0], vocabulary: program.result.width };
    this.info = Object.freeze({ name, ...what, context, device: "cpu", isa, threads });
    this.trainedContext = model.trainedContext;
    this.defaults = generationDefaults(model.checkpoint);
    this.engine = new Engine(executor, { cacheBytes, promptCacheBytes });
    this.reductions = device;
    this.#free = freeing(executor, device);
    abandoned.register(this.engine, this.#free);
  }

  static async load(name: string | undefined, options: LoadOptions = {}): Promise<Runtime> {
    const model = await openModel(name, options);
    const device = await CpuDevice.open(options);
    try {
      const cacheBytes = cacheBudget(model, device.availableMemory());
      // The tokenizer is built on this thread while the pool reads the weights.
      const [executor, text] = await Promise.all([
        CpuExecutor.load(device, model.program, { ...options, ...model }),
        ModelText.load(model.name, model.checkpoint, options.chatTemplate),
      ]);
      const { promptCacheBytes = PROMPT_CACHE_BYTES } = options;
      return new Runtime(model, device, executor, text, cacheBytes, promptCacheBytes);
    } catch (error) {
      device[Symbol.dispose]();
      // `--allow-ffi=PATH` lets the library open, and then refuses views of its memory.
      throw error instanceof Deno.errors.NotCapable
        ? systemError("use native memory", error)
        : error;
    }
  }

  /** The checked ids of a prompt that leaves `room` positions of the context free. */
  promptIds(prompt: string | readonly number[], room: number): number[] {
    const { vocabulary, context } = this.info;
    const given = typeof prompt === "string" ? this.text.tokenizer.encode(prompt) : prompt;
    const ids = checkedIds(given, vocabulary);
    if (ids.length === 0) {
      throw new TroodonError("invalid_argument", "Cannot run an empty prompt: it has no tokens");
    }
    if (ids.length + room <= context) return ids;
    const filled = ids.length === context ? ", which leaves no room for an answer" : "";
    const advice = context < this.trainedContext
      ? `shorten it, or raise the context (the model was made for ${this.trainedContext})`
      : "shorten it";
    throw new TroodonError(
      "context_length_exceeded",
      `Cannot run the prompt: it has ${ids.length} tokens and the context holds ${context}` +
        `${filled}; ${advice}`,
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.engine.close();
    this.#free();
  }
}
