import { TroodonError } from "../errors.ts";
import { add, attendAll, embedPositions, embedTokens, embedTypes, gelu } from "../graph/ops.ts";
import { geluTanh, layerNorm, linear, pool, sigmoid, tanh } from "../graph/ops.ts";
import type { Tensor } from "../graph/tensor.ts";
import { balanced } from "./balance.ts";
import type { Architecture, ModelGraph, ModelSource } from "./definition.ts";
import { sentenceSettings } from "./sentence_settings.ts";
import type { Weights } from "./weights.ts";

/** A norm's result, and a way to multiply it by the named matrices. */
interface Normalized {
  readonly value: Tensor;
  project(names: readonly string[], columns: number): Tensor[];
}

function normalized(w: Weights, x: Tensor, name: string, epsilon: number): Normalized {
  const norm = w.norm(name, x.width, epsilon);
  const value = layerNorm(x, norm);
  return {
    value,
    project(names, columns) {
      const stored = names.map((name) => w.linear(name, columns, x.width));
      const [ownNorm, linears] = balanced(norm, stored) ?? [undefined, stored];
      const input = ownNorm ? layerNorm(x, ownNorm) : value;
      return linears.map((weights) => linear(input, weights));
    },
  };
}

function build({ checkpoint, settings, weights: w }: ModelSource): ModelGraph {
  settings.allowOnly("hidden_act", "gelu", "gelu_new", "gelu_pytorch_tanh");
  settings.allowOnly("position_embedding_type", "absolute");
  settings.allowOnly("is_decoder", false);
  const [width, heads, inner, positions] = [
    "hidden_size",
    "num_attention_heads",
    "intermediate_size",
    "max_position_embeddings",
  ]
    .map((name) => settings.count(name));
  if (width % heads) {
    throw settings.invalid("num_attention_heads", `a divisor of the width, ${width}`);
  }
  const epsilon = settings.positive("layer_norm_eps", 1e-12);
  const activation = (settings.raw("hidden_act") ?? "gelu") === "gelu" ? gelu : geluTanh;
  const through = (name: string, x: Tensor) => linear(x, w.linear(name, width, x.width));
  // Tables are only looked up, so quantizing them would cost accuracy and gain no speed.
  const table = (name: string, rows = w.rows(name)) => w.exactMatrix(name, rows, width);

  const tokens = table("token_embd");
  const typed = add(embedTokens(tokens), embedTypes(table("token_types")));
  let state = normalized(
    w,
    add(typed, embedPositions(table("position_embd", positions))),
    "token_embd_norm",
    epsilon,
  );
  const layers = [state.value];
  for (let layer = 0; layer < settings.count("num_hidden_layers"); layer++) {
    const at = `blk.${layer}`;
    const [q, k, v] = state.project(["q", "k", "v"].map((name) => `${at}.attn_${name}`), width);
    const attended = through(`${at}.attn_output`, attendAll(q, k, v, width / heads));
    const h = normalized(w, add(attended, state.value), `${at}.attn_output_norm`, epsilon);
    const mixed = through(`${at}.ffn_down`, activation(h.project([`${at}.ffn_up`], inner)[0]));
    state = normalized(w, add(mixed, h.value), `${at}.layer_output_norm`, epsilon);
    layers.push(state.value);
  }

  const hidden = state.value;
  const use = sentenceSettings(checkpoint);
  const scoresPairs = w.has("cls.output.weight");
  const context = Math.min(positions, use.maxTokens ?? positions);
  const encoder = { ...use, scoresPairs, vocabulary: tokens.columns, keepsLastToken: true };
  const graph = { hidden, layers, encoder, context, trainedContext: positions };
  if (!scoresPairs) return { ...graph, logits: pool(hidden, use.pooling) };

  if (settings.isGguf && !w.has("cls.weight")) {
    const why =
      "llama.cpp's converter left out this cross-encoder's pooler, so its scores would be wrong; use its safetensors";
    throw new TroodonError("unsupported", `Cannot load "${checkpoint.path}": ${why}`);
  }
  const pooled = tanh(linear(pool(hidden, "first"), w.exactLinear("cls", width, width)));
  const score = linear(pooled, w.exactLinear("cls.output", 1, width));
  return { ...graph, logits: use.rawScores ? score : sigmoid(score) };
}

export const BERT: Architecture = {
  gguf: "bert",
  modelTypes: ["bert"],
  build,
  tensors: {
    prefixes: ["", "bert."],
    layers: "encoder.layer",
    names: {
      "token_embd": "embeddings.word_embeddings",
      "token_types": "embeddings.token_type_embeddings",
      "position_embd": "embeddings.position_embeddings",
      "token_embd_norm": "embeddings.LayerNorm",
      "attn_q": "attention.self.query",
      "attn_k": "attention.self.key",
      "attn_v": "attention.self.value",
      "attn_output": "attention.output.dense",
      "attn_output_norm": "attention.output.LayerNorm",
      "ffn_up": "intermediate.dense",
      "ffn_down": "output.dense",
      "layer_output_norm": "output.LayerNorm",
      "cls": "pooler.dense",
      "cls.output": "classifier",
    },
  },
};
