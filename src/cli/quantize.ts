import { statIfPresent } from "../formats/files.ts";
import { FILE_TYPES, type FileType } from "../tasks/quantize/mix.ts";
import { quantize } from "../tasks/quantize/quantize.ts";
import { describeBytes } from "../units.ts";
import { type Arguments, UsageError } from "./arguments.ts";
import type { Command } from "./command.ts";
import { LOAD_FLAGS, MODEL_FLAG } from "./flags.ts";
import { note, print, printJson, showBar, showProgress } from "./terminal.ts";

const FORMATS = Object.keys(FILE_TYPES) as FileType[];

function readPaths(args: Arguments): [model: string | undefined, output: string] {
  const words = [...args.atMostWords(2 - Number(args.has("model")) - Number(args.has("output")))];
  const output = args.text("output") ?? words.pop();
  const model = args.text("model") ?? words.pop();
  if (!output) throw new UsageError("Give the GGUF file to write");
  // A lone word may well be meant as the model, which the default one must not replace.
  const isLone = model === undefined && !args.has("output");
  if (isLone && (!/\.gguf$/i.test(output) || statIfPresent(output))) {
    throw new UsageError(`Give both a model and the file to write, not only "${output}"`);
  }
  return [model, output];
}

function readFormat(args: Arguments): FileType {
  const [format, alias] = ["format", "quantize"].map((flag) => args.choice(flag, FORMATS));
  if (format && alias && format !== alias) {
    throw new UsageError(`--format asks for ${format}, but --quantize for ${alias}`);
  }
  return format ?? alias ?? "q8_0";
}

export const command: Command = {
  usage: "[MODEL] OUT.gguf",
  description: "Writes a model with float weights, in safetensors or GGUF, as a quantized GGUF.",
  examples: [
    "quantize openai-community/gpt2 gpt2.gguf",
    "quantize model-f16.gguf model-q4_k_m.gguf --format q4_k_m",
  ],
  flags: {
    Output: {
      "output": { short: "o", value: "FILE", help: "The file to write, in place of OUT.gguf" },
      "format": { value: "FORMAT", help: "q8_0 (the default), q4_0 or q4_k_m" },
      "quantize": { value: "FORMAT", help: "The same as --format" },
    },
    Model: { ...MODEL_FLAG, "threads": LOAD_FLAGS.threads },
  },
  async run(args, { signal }) {
    const [model, output] = readPaths(args);
    const result = await quantize(model, output, {
      format: readFormat(args),
      threads: args.whole("threads", 1),
      signal,
      onProgress: showProgress,
      onWritten: (done, total) =>
        showBar(`Writing ${output}`, done, total, `${Math.floor(100 * done / total)}%`),
    });
    for (const warning of result.warnings) note(warning);
    if (args.has("json")) return printJson(result);
    const { format, bytes, parameters } = result;
    const bits = (8 * bytes / parameters).toFixed(2);
    print(`Wrote ${output}: ${format}, ${describeBytes(bytes)}, ${bits} bits a weight\n`);
  },
};
