import type { Tensor } from "../graph/tensor.ts";
import type { Settings } from "./settings.ts";
import type { TensorNames, Weights } from "./weights.ts";

/** What an architecture builds a model from. */
export interface ModelSource {
  readonly settings: Settings;
  readonly weights: Weights;
  /** The context that the user asked for, if any. */
  readonly context?: number;
}

/** A model as a graph. */
export interface ModelGraph {
  readonly logits: Tensor;
  /** The context it runs with unless the user asks for another. */
  readonly context: number;
  /** The longest context that it was made for. */
  readonly trainedContext: number;
}

export interface Architecture {
  /** Its `general.architecture` in GGUF. */
  readonly gguf: string;
  /** Its values of `model_type` in config.json. The first is the name that users see. */
  readonly modelTypes: readonly string[];
  readonly tensors: TensorNames;
  build(source: ModelSource): ModelGraph;
}
