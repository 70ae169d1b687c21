import { TroodonError } from "../errors.ts";
import {
  add,
  attend,
  embedPositions,
  embedTokens,
  geluTanh,
  layerNorm,
  linear,
} from "../graph/ops.ts";
import type { Architecture, ModelGraph, ModelSource } from "./definition.ts";

function build({ settings, weights: w, context }: ModelSource): ModelGraph {
  settings.allowOnly("activation_function", "gelu_new", "gelu_pytorch_tanh");
  settings.allowOnly("scale_attn_weights", true);
  settings.allowOnly("scale_attn_by_inverse_layer_idx", false);
  const width = settings.count("n_embd");
  const heads = settings.count("n_head");
  const inner = settings.count("n_inner", 4 * width);
  const positions = settings.count("n_positions");
  const norm = (name: string) => w.norm(name, width, settings.positive("layer_norm_epsilon", 1e-5));
  if (width % heads) throw settings.invalid("n_head", `a divisor of the width, ${width}`);
  if (context && context > positions) {
    const why = `the model has learned only ${positions} positions`;
    throw new TroodonError("invalid_argument", `Cannot use a context of ${context}: ${why}`);
  }

  const table = w.tokenTable(width);
  let x = add(embedTokens(table), embedPositions(w.exactMatrix("position_embd", positions, width)));
  for (let layer = 0; layer < settings.count("n_layer"); layer++) {
    const at = `blk.${layer}`;
    const a = layerNorm(x, norm(`${at}.attn_norm`));
    const [q, k, v] = w.split(`${at}.attn_qkv`, [width, width, width], width)
      .map((weights) => linear(a, weights));
    const attended = attend(q, k, v, { heads, headWidth: width / heads, window: 0 });
    x = add(x, linear(attended, w.linear(`${at}.attn_output`, width, width)));

    const m = layerNorm(x, norm(`${at}.ffn_norm`));
    const hidden = geluTanh(linear(m, w.linear(`${at}.ffn_up`, inner, width)));
    x = add(x, linear(hidden, w.linear(`${at}.ffn_down`, width, inner)));
  }
  const output = w.output(table, settings.raw("tie_word_embeddings"));
  const logits = linear(layerNorm(x, norm("output_norm")), output);
  return { logits, context: positions, trainedContext: positions };
}

export const GPT2: Architecture = {
  gguf: "gpt2",
  modelTypes: ["gpt2"],
  build,
  tensors: {
    prefixes: ["transformer.", ""],
    layers: "h",
    transposed: true,
    names: {
      token_embd: "wte",
      position_embd: "wpe",
      attn_norm: "ln_1",
      attn_qkv: "attn.c_attn",
      attn_output: "attn.c_proj",
      ffn_norm: "ln_2",
      ffn_up: "mlp.c_fc",
      ffn_down: "mlp.c_proj",
      output_norm: "ln_f",
      output: "lm_head",
    },
  },
};
