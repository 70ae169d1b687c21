import process from "node:process";
import { createInterface } from "node:readline";
import { throwIfAborted, TroodonError } from "../errors.ts";
import { modelOf } from "../tasks/model.ts";
import type { Runtime } from "../tasks/runtime.ts";
import type { ChatOptions } from "../tasks/types.ts";
import type { Message } from "../text/chat.ts";
import type { Interrupts } from "./interrupts.ts";
import { showGeneration } from "./show_generation.ts";
import { complain, note } from "./terminal.ts";

/** Answers each line of stdin in turn. On a terminal, a failed or stopped turn is just dropped. */
export async function converse(
  runtime: Runtime,
  opening: readonly Message[],
  options: ChatOptions,
  interrupts: Interrupts,
): Promise<void> {
  // A model that cannot chat says so before anyone has typed.
  void [runtime.text.tokenizer, runtime.text.template];
  const model = modelOf(runtime);
  const terminal = Deno.stdin.isTerminal();
  const lines = createInterface({ input: process.stdin, output: process.stderr, terminal });
  let isOpen = true;
  let isAnswering = false;
  const leaveIfIdle = () => isAnswering || lines.close();
  const invite = () => {
    interrupts.signal.onabort = leaveIfIdle;
    if (terminal && isOpen) lines.prompt();
  };
  lines.on("close", () => isOpen = false).on("SIGINT", () => interrupts.interrupt());
  if (terminal) note(`${model.info.name}. Ctrl-C stops an answer, /clear forgets, Ctrl-D leaves.`);

  let messages = opening;
  invite();
  for await (const content of lines) {
    if (terminal && content === "/exit") break;
    if (terminal && content === "/clear") messages = opening;
    else if (content.trim()) {
      const asked = [...messages, { role: "user", content }];
      isAnswering = true;
      try {
        const reply = model.chat(asked, { ...options, signal: interrupts.signal });
        const { text } = await showGeneration(runtime, reply, false);
        messages = [...asked, { role: "assistant", content: text }];
      } catch (error) {
        if (!terminal || !(error instanceof TroodonError)) throw error;
        const isFull = error.code === "context_length_exceeded";
        if (error.code === "aborted") note("Stopped; that turn is forgotten.");
        else complain(`${error.message}${isFull ? ", or start again with /clear" : ""}`);
        interrupts.resume();
      }
      isAnswering = false;
    }
    invite();
  }
  lines.close();
  if (terminal) note("");
  else throwIfAborted(interrupts.signal);
}
