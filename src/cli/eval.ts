import { readTextFile } from "../formats/text_file.ts";
import { evaluate } from "../tasks/evaluate.ts";
import { Runtime } from "../tasks/runtime.ts";
import { UsageError } from "./arguments.ts";
import type { Command } from "./command.ts";
import { IDS_FLAG, LOAD_FLAGS } from "./flags.ts";
import { loadOptions, loadRuntime, readIds, readStdin, runtimeReport } from "./inputs.ts";
import { counted, note, print, printJson, showBar, table } from "./terminal.ts";

const DEFAULT_WINDOW = 512;

export const command: Command = {
  usage: "FILE",
  description:
    "Measures cross-entropy and perplexity on a text file, as llama-perplexity does: the\n" +
    "second half of each window of --context tokens is scored. FILE may be - for stdin.",
  examples: ["eval book.txt --windows 20", "eval book.txt -m small.gguf --against original.gguf"],
  flags: {
    Scoring: {
      "windows": { value: "N", help: "Score at most this many windows (default: all)" },
      "against": {
        value: "MODEL",
        help: "Also give the KL divergence from this model, run as stored",
      },
      ...IDS_FLAG,
    },
    Model: {
      ...LOAD_FLAGS,
      "context": { value: "N", help: `Tokens in a window (default: ${DEFAULT_WINDOW})` },
    },
  },
  async run(args, { signal }) {
    const [file] = args.atMostWords(1);
    const maxWindows = args.whole("windows", 1);
    const chosenWindow = args.whole("context", 3);
    const ids = readIds(args);
    if (!ids && file === undefined) throw new UsageError("Give a text file, or - for stdin");
    const text = ids ?? (file === "-" ? await readStdin(signal) : readTextFile(file));
    if (typeof text === "string" && text.includes("\r")) {
      note("The file has carriage returns, which are scored like any other character.");
    }
    // Only the window in hand is worth keeping.
    const options = { promptCacheBytes: 1 };
    await using runtime = await loadRuntime(args, signal, options);
    const asStored = { ...loadOptions(args, signal), ...options, quantize: undefined };
    await using reference = args.has("against")
      ? await Runtime.load(args.text("against"), asStored)
      : undefined;
    const window = chosenWindow ?? Math.min(DEFAULT_WINDOW, runtime.info.context);
    const result = await evaluate(runtime, text, {
      window,
      maxWindows,
      reference,
      signal,
      onProgress: (done, total) => showBar("Scoring", done, total, `${done}/${total} windows`),
    });
    if (args.has("json")) return printJson({ ...result, window, runtime: runtimeReport(runtime) });
    const scored = counted(result.scoredTokens, "token");
    const rows: [string, string][] = [
      ["Scored", `${scored} in ${counted(result.windows, "window")} of ${window}`],
      ["Cross-entropy", `${result.crossEntropy.toFixed(4)} nats`],
      ["Perplexity", result.perplexity.toFixed(4)],
    ];
    if (reference) {
      rows.push(["Reference's perplexity", result.referencePerplexity!.toFixed(4)]);
      rows.push(["KL divergence", `${result.klDivergence!.toFixed(6)} nats`]);
    }
    print(table(rows));
  },
};
