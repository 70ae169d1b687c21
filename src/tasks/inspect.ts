import { type MemoryNeed, memoryNeed } from "../backend/cpu/layout.ts";
import { messageOf } from "../errors.ts";
import { ModelText } from "./model_text.ts";
import { openModel } from "./open_model.ts";
import type { LoadOptions } from "./types.ts";

/** What a model is, from its headers alone. */
export interface Inspection {
  readonly name: string;
  readonly path: string;
  readonly fileFormat: string;
  readonly architecture: string;
  readonly parameters: number;
  readonly layers: number;
  readonly vocabulary: number;
  /** How many matrix weights are in each format, as they would be in memory. */
  readonly formats: Readonly<Record<string, number>>;
  readonly context: number;
  readonly trainedContext: number;
  /** In bytes, with one sequence that fills `context`. */
  readonly memory: MemoryNeed & { readonly total: number };
  /** The template's source, or null. */
  readonly chatTemplate: string | null;
  /** Why text or chat would fail with this model. */
  readonly problems: readonly string[];
}

export async function inspect(name: string | undefined, options: LoadOptions): Promise<Inspection> {
  const model = await openModel(name, options);
  const { program, checkpoint, context, trainedContext } = model;
  const formats: Record<string, number> = {};
  let parameters = 0;
  for (const used of model.source.weights.used) {
    if ("vector" in used) parameters += used.vector.length;
    else {
      const { format, columns, depth, sources } = used.matrix;
      parameters += columns * depth * sources.length;
      formats[format] = (formats[format] ?? 0) + columns * depth * sources.length;
    }
  }

  const text = await ModelText.load(model.name, checkpoint, options.chatTemplate);
  const problems: string[] = [];
  function attempt<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  attempt(() => text.tokenizer);
  const memory = memoryNeed(program, model.limits, model.cacheType, context);
  return {
    name: model.name,
    path: checkpoint.path,
    fileFormat: checkpoint.format,
    architecture: model.architecture.modelTypes[0],
    parameters,
    layers: program.tables.flatMap(({ layers }) => layers).length,
    vocabulary: program.result.width,
    formats,
    context,
    trainedContext,
    memory: { ...memory, total: memory.weights + memory.activations + memory.cache },
    chatTemplate: attempt(() => text.template.source) ?? null,
    problems,
  };
}
