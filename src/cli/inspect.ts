import { inspect } from "../tasks/inspect.ts";
import { describeBytes } from "../units.ts";
import type { Command } from "./command.ts";
import { SIZE_FLAGS } from "./flags.ts";
import { loadOptions, namedModel } from "./inputs.ts";
import { counted, listed, print, printJson, table } from "./terminal.ts";

export const command: Command = {
  usage: "[MODEL]",
  description: "Describes a model and the memory that it needs, without loading its weights.",
  examples: ["inspect model.gguf --context 32768", "inspect openai-community/gpt2 --quantize q8_0"],
  flags: { Model: SIZE_FLAGS },
  async run(args, { signal }) {
    const found = await inspect(namedModel(args), loadOptions(args, signal));
    if (args.has("json")) return printJson(found);
    const { memory, parameters, context, trainedContext } = found;
    const inMatrices = Object.values(found.formats).reduce((a, b) => a + b);
    const formats = Object.entries(found.formats).sort(([, a], [, b]) => b - a)
      .map(([format, count]) => `${format} ${(100 * count / inMatrices).toFixed(1)}%`);
    const parts = (["weights", "cache", "activations"] as const)
      .map((part) => `${describeBytes(memory[part])} ${part}`);
    print(table([
      ["Model", `${found.name} (${found.fileFormat})`],
      ["Architecture", `${found.architecture}, ${counted(found.layers, "layer")}`],
      ...found.dimensions ? [["Dimensions", listed(found.dimensions)] as const] : [],
      ...found.trailers ? [["Trailers", found.trailers.join(", ") || "none"] as const] : [],
      ...found.yields ? [["Encodes to", found.yields] as const] : [],
      ["Parameters", parameters.toLocaleString("en")],
      ["Vocabulary", `${found.vocabulary}`],
      ["Formats", formats.join(", ")],
      ["Context", `${context}${context === trainedContext ? "" : ` (made for ${trainedContext})`}`],
      ["Memory", `${describeBytes(memory.total)} at a full context: ${parts.join(", ")}`],
      ...found.problems.map((problem) => ["Limit", problem] as const),
    ]));
    if (found.chatTemplate) print(`\nChat template:\n${found.chatTemplate.trimEnd()}\n`);
  },
};
