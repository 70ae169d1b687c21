import type { Command } from "./command.ts";
import { type Flags, GENERAL_FLAGS } from "./flags.ts";
import { table } from "./terminal.ts";

export function overview(summaries: readonly (readonly [string, string])[]): string {
  return "Troodon runs language and embedding models on this machine.\n\n" +
    "Usage: troodon COMMAND [FLAGS]\n\n" +
    `Commands:\n${table(summaries, "  ")}\n` +
    'Try: troodon chat "Why is the sky blue?"\n' +
    "troodon COMMAND --help lists a command's flags, and troodon --version gives the version.\n";
}

function section(heading: string, flags: Flags): string {
  const rows = Object.entries(flags).map(([name, { short, value, help }]) =>
    [`${short ? `-${short}, ` : ""}--${name}${value ? ` ${value}` : ""}`, help] as const
  );
  return `${heading}:\n${table(rows, "  ")}`;
}

export function commandHelp(
  name: string,
  { usage, description, examples, flags }: Command,
): string {
  return [
    `Usage: troodon ${[name, usage, "[FLAGS]"].filter(Boolean).join(" ")}\n`,
    `${description}\n`,
    ...Object.entries({ ...flags, General: GENERAL_FLAGS }).map((entry) => section(...entry)),
    `Examples:\n${examples.map((example) => `  troodon ${example}\n`).join("")}`,
  ].join("\n");
}
