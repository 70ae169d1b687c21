// ternlight's encoder: a transformer without positions, whose matrices hold only -1, 0 and 1.
import type { TernlightConfig } from "../formats/ternlight.ts";
import {
  add,
  attendAll,
  constant,
  embedTokens,
  gelu,
  layerNorm,
  linear,
  pool,
} from "../graph/ops.ts";
import type { Tensor } from "../graph/tensor.ts";
import type { ModelGraph } from "./definition.ts";
import type { CodedWeights } from "./coded_weights.ts";

const EPSILON = 1e-5;

/** BitLinear starts with a norm of its own, which has no weights. */
function standardize(x: Tensor): Tensor {
  const gain = { length: x.width, read: () => new Float32Array(x.width).fill(1) };
  return layerNorm(x, { gain, epsilon: EPSILON });
}

export function ternaryEncoder(w: CodedWeights, config: TernlightConfig): ModelGraph {
  const { vocabulary, width, heads, dimensions, maxTokens: context } = config;
  const norm = (x: Tensor, name: string) => layerNorm(x, w.norm(name, width, EPSILON));
  const bitLinear = (x: Tensor, name: string) => linear(standardize(x), w.ternary(name));
  // Much of the bundled model's attention is zero. What only feeds a zero is never computed.
  const zeros = constant({ length: width, read: () => new Float32Array(width) });
  const project = (x: Tensor, name: string) =>
    w.isSilent(name) ? zeros : linear(x, w.ternary(name));

  const layers = [embedTokens(...w.scaledTable("token_embd"))];
  for (let layer = 0; layer < config.layers; layer++) {
    const [x, at] = [layers[layer], `blk.${layer}`];
    const a = standardize(norm(x, `${at}.attn_norm`));
    const [q, k, v] = ["q", "k", "v"].map((name) => project(a, `${at}.attn_${name}`));
    const mixed = standardize(attendAll(q, k, v, width / heads));
    const h = add(project(mixed, `${at}.attn_output`), x);
    const inner = gelu(bitLinear(norm(h, `${at}.ffn_norm`), `${at}.ffn_up`));
    layers.push(add(bitLinear(inner, `${at}.ffn_down`), h));
  }
  const hidden = norm(layers.at(-1)!, "output_norm");
  const logits = linear(pool(hidden, "mean"), w.exactLinear("output", dimensions, width));
  const encoder = { vocabulary, normalize: true, scoresPairs: false, keepsLastToken: false };
  return { logits, hidden, layers, encoder, context, trainedContext: context };
}
