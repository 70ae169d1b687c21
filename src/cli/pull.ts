import { pullModel } from "../hub/resolve.ts";
import { DEFAULT_MODEL } from "../tasks/open_model.ts";
import type { Command } from "./command.ts";
import { MODEL_FLAG } from "./flags.ts";
import { namedModel } from "./inputs.ts";
import { print, printJson, showProgress } from "./terminal.ts";

export const command: Command = {
  usage: "[MODEL]",
  description:
    "Downloads the newest revision of a hub model into the Hugging Face cache, checks\n" +
    "every file, and prints where the model is.",
  examples: ["pull openai-community/gpt2", "pull owner/name-GGUF:Q4_K_M"],
  flags: { Model: MODEL_FLAG },
  async run(args, { signal }) {
    const name = namedModel(args) ?? DEFAULT_MODEL;
    const path = await pullModel(name, { signal, onProgress: showProgress });
    if (args.has("json")) printJson({ name, path });
    else print(`${path}\n`);
  },
};
