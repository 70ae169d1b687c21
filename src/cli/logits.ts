import { modelOf } from "../tasks/model.ts";
import type { Command } from "./command.ts";
import { IDS_FLAG, LOAD_FLAGS, SLOT_FLAGS } from "./flags.ts";
import { loadRuntime, runtimeReport, slotControls } from "./inputs.ts";
import { readPrompt, windowedInput } from "./prompt.ts";
import { print, printJson } from "./terminal.ts";

const SHOWN = 10;

export const command: Command = {
  usage: "[TEXT]",
  description: `Shows the ${SHOWN} likeliest next tokens, or with --json every logit.`,
  examples: ['logits "The capital of France is"', "logits -m model.gguf --ids 1,2,3 --json"],
  flags: { "Input": IDS_FLAG, "Model": LOAD_FLAGS, "A CLM's slot memory": SLOT_FLAGS },
  async run(args, { signal }) {
    const options = { ...slotControls(args), signal };
    const prompt = await readPrompt(args, signal);
    await using runtime = await loadRuntime(args, signal);
    const logits = [...await modelOf(runtime).logits(windowedInput(runtime, prompt), options)];
    if (args.has("json")) return printJson({ logits, runtime: runtimeReport(runtime) });

    const best = [...logits.keys()].sort((a, b) => logits[b] - logits[a]).slice(0, SHOWN);
    const weight = (logit: number) => Math.exp(logit - logits[best[0]]);
    const total = logits.reduce((sum, logit) => sum + weight(logit), 0);
    const tokenizer = runtime.text.tokenizerIfAny;
    print(`     id      logit  probability${tokenizer ? "  token" : ""}\n`);
    for (const id of best) {
      const figures = `${id}`.padStart(7) + logits[id].toFixed(4).padStart(11) +
        `${(100 * weight(logits[id]) / total).toFixed(2)}%`.padStart(13);
      const text = tokenizer && JSON.stringify(new TextDecoder().decode(tokenizer.bytes(id)));
      print(`${figures}${text ? `  ${text}` : ""}\n`);
    }
  },
};
