// A rope as GGUF holds it: some stretches are settings, and others are tensors.
import { readRope } from "../../models/rotary.ts";
import { GGUF_KEYS } from "../../models/settings.ts";
import type { OpenTokenModel } from "../open_model.ts";
import { cannotQuantize, type Contents, entries, f32, operations } from "./conversion.ts";
import { text, u32, type Warn } from "./conversion.ts";
import { vectorTensor } from "./tensors.ts";

/** The architectures in which llama.cpp looks for a stretch's tensors. */
const READ_IN: Readonly<Record<string, readonly string[]>> = {
  llama3: ["llama"],
  longrope: ["llama", "phi3"],
};

export function convertRope(model: OpenTokenModel, warn: Warn): Contents {
  const [turn] = operations(model, "rope");
  if (!turn) return { metadata: new Map(), tensors: [] };
  const { architecture: { gguf }, source } = model;
  const { headWidth } = turn.op;
  const ropeAt = (context?: number) =>
    readRope({ ...source, context }, headWidth, "full_attention");
  const { settings, pairs, divisors, scale } = ropeAt();
  const type = settings.raw("rope_type") === "su" ? "longrope" : `${settings.raw("rope_type")}`;
  if (READ_IN[type]?.includes(gguf) === false) {
    throw cannotQuantize(model, `GGUF's ${gguf} cannot have the rope type ${type}`);
  }
  if (gguf === "llama" && 2 * pairs !== headWidth) {
    throw cannotQuantize(model, "GGUF's llama cannot turn only a part of each head");
  }
  const longest = settings.count("max_position_embeddings");
  const original = settings.count("original_max_position_embeddings", longest);
  const betas = Object.entries(type === "yarn" ? { beta_fast: 32, beta_slow: 1 } : {})
    .filter(([name, usual]) => settings.positive(name, usual) !== usual).map(([name]) => name);
  if (betas.length) warn(`llama.cpp will ignore YaRN's ${betas.join(" and ")}.`);

  const key = GGUF_KEYS;
  const hasFactor = type === "linear" || type === "yarn";
  const hasOriginal = type === "yarn" || type === "longrope" || gguf === "phi3";
  const metadata = entries(`${gguf}.`, {
    [key.rotary_dim]: u32(2 * pairs),
    [key.rope_theta]: f32(settings.positive("rope_theta")),
    [key.rope_local_base_freq]: gguf === "gemma3" &&
      f32(readRope(source, headWidth, "sliding_attention").settings.positive("rope_theta")),
    [key.rope_type]: (hasFactor || type === "longrope") && text(type),
    [key.factor]: hasFactor && f32(settings.positive("factor", longest / original)),
    [key.original_max_position_embeddings]: hasOriginal &&
      u32(original),
    [key.attention_factor]: type === "longrope" && f32(scale),
    ...Object.fromEntries(betas.map((name) => [key[name], f32(settings.positive(name))])),
  });
  const stored = type === "longrope"
    ? { rope_factors_long: ropeAt(Infinity).divisors, rope_factors_short: divisors }
    : type === "llama3" && { rope_freqs: divisors };
  const tensors = Object.entries(stored).map(([name, by]) => vectorTensor(`${name}.weight`, by));
  return { metadata, tensors };
}
