import type { ByteGptConfig } from "../formats/bytegpt.ts";
import { gelu } from "../graph/ops.ts";
import type { ModelGraph } from "./definition.ts";
import { gpt2 } from "./gpt2.ts";
import type { Weights } from "./weights.ts";

/** GPT-2 over bytes, with the exact GELU, an output matrix of its own and a window that slides. */
export function byteGpt(weights: Weights, config: ByteGptConfig): ModelGraph {
  const sizes = { ...config, inner: 4 * config.width, positions: config.block };
  return {
    ...gpt2(weights, { ...sizes, epsilon: 1e-5, activation: gelu, tied: false }),
    window: {},
  };
}
