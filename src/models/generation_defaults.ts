import type { AnyCheckpoint } from "../formats/types.ts";
import type { SamplingOptions } from "../sampling/options.ts";

/** How a model's own files say that it should generate. */
export interface GenerationDefaults extends SamplingOptions {
  readonly maxTokens?: number;
  readonly endIds: readonly number[];
}

/** Each option's key in generation_config.json, and in GGUF after `general.sampling.`. */
const KEYS = {
  temperature: ["temperature", "temp"],
  topK: ["top_k", "top_k"],
  topP: ["top_p", "top_p"],
  minP: ["min_p", "min_p"],
  repetitionPenalty: ["repetition_penalty", "penalty_repeat"],
};

/** The sampler checks these values when it comes to use them. */
export function generationDefaults(checkpoint: AnyCheckpoint): GenerationDefaults {
  if (checkpoint.format !== "gguf" && checkpoint.format !== "safetensors") return { endIds: [] };
  const options = (read: (keys: string[]) => unknown): SamplingOptions =>
    Object.fromEntries(Object.entries(KEYS).map(([name, keys]) => [name, read(keys) ?? undefined]));
  const ids = (...found: unknown[]) =>
    found.flat().filter((id) => Number.isInteger(id)) as number[];
  if (checkpoint.format === "gguf") {
    const { metadata } = checkpoint;
    const endIds = ids(metadata.get("tokenizer.ggml.eos_token_id"));
    return { ...options(([, key]) => metadata.get(`general.sampling.${key}`)), endIds };
  }
  const { config, generationConfig: own } = checkpoint;
  const most = own.max_new_tokens as number;
  return {
    ...options(([key]) => own[key]),
    ...own.do_sample === false && { temperature: 0 },
    maxTokens: Number.isInteger(most) && most > 0 ? most : undefined,
    endIds: ids(own.eos_token_id ?? config.eos_token_id),
  };
}
