import { modelOf } from "../tasks/model.ts";
import type { Command } from "./command.ts";
import { IDS_FLAG, LOAD_FLAGS, SAMPLING_FLAGS } from "./flags.ts";
import { generateOptions, loadRuntime, readPrompt } from "./inputs.ts";
import { showGeneration } from "./show_generation.ts";

export const command: Command = {
  usage: "[TEXT]",
  description: "Continues raw text, which may also come from stdin. No template is applied.",
  examples: [
    'run -m openai-community/gpt2 --max-tokens 40 "The capital of France is"',
    "run -m model.gguf --ids 1,15043 --temperature 0 --max-tokens 8 --json",
  ],
  flags: { Input: IDS_FLAG, Model: LOAD_FLAGS, Sampling: SAMPLING_FLAGS },
  async run(args, { signal }) {
    const options = { ...generateOptions(args), signal };
    const prompt = await readPrompt(args, signal);
    await using runtime = await loadRuntime(args, signal);
    await showGeneration(runtime, modelOf(runtime).generate(prompt, options), args.has("json"));
  },
};
