// Results go to stdout; progress and timings go to stderr.
import { systemError } from "../errors.ts";
import type { Progress } from "../progress.ts";
import { describeBytes } from "../units.ts";

const BAR_CELLS = 24;
const REDRAW_MILLISECONDS = 80;
const encoder = new TextEncoder();

function write(stream: typeof Deno.stdout, text: string): void {
  // Text from a model or a file must not be able to steer the terminal.
  const safe = stream.isTerminal() ? text.replace(/[^\P{Cc}\n\t]/gu, "") : text;
  writeRaw(stream, safe);
}

function writeRaw(stream: typeof Deno.stdout, text: string | Uint8Array): void {
  const bytes = typeof text === "string" ? encoder.encode(text) : text;
  try {
    for (let done = 0; done < bytes.length;) done += stream.writeSync(bytes.subarray(done));
  } catch (error) {
    // The reader has had enough, as `head` does.
    if (error instanceof Deno.errors.BrokenPipe) Deno.exit(0);
    throw systemError("write the output", error);
  }
}

export function print(text: string): void {
  clearBar();
  write(Deno.stdout, text);
}

/** For a pipe or a file. */
export function printBytes(bytes: Uint8Array): void {
  writeRaw(Deno.stdout, bytes);
}

export function printJson(value: unknown): void {
  print(`${JSON.stringify(value)}\n`);
}

/** "1 token", "2 tokens". */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** "d 768, K 3". */
export function listed(figures: Readonly<Record<string, number>>): string {
  return Object.entries(figures).map((entry) => entry.join(" ")).join(", ");
}

/** Rows of a label and a value, aligned. */
export function table(rows: readonly (readonly [string, string])[], indent = ""): string {
  const width = Math.max(...rows.map(([label]) => label.length));
  return rows.map(([label, value]) => `${indent}${label.padEnd(width)}  ${value}\n`).join("");
}

export function complain(line: string): void {
  clearBar();
  write(Deno.stderr, `${line}\n`);
}

/** A line for the person watching, dimmed on a terminal. */
export function note(line: string): void {
  const dim = Deno.stderr.isTerminal() && !Deno.noColor;
  if (dim) writeRaw(Deno.stderr, "\x1b[2m");
  complain(line);
  if (dim) writeRaw(Deno.stderr, "\x1b[0m");
}

let shown: { label: string; at: number } | undefined;
/** Work that runs side by side reports in turns, so the last label is not enough. */
const printedLabels = new Set<string>();

export function clearBar(): void {
  if (shown) writeRaw(Deno.stderr, "\r\x1b[K");
  shown = undefined;
}

/** Draws a progress bar. In a pipe it prints the label once. */
export function showBar(label: string, done: number, total: number, figures: string): void {
  if (!Deno.stderr.isTerminal()) {
    if (!printedLabels.has(label)) write(Deno.stderr, `${label}\n`);
    printedLabels.add(label);
    return;
  }
  const isRecent = shown?.label === label && performance.now() - shown.at < REDRAW_MILLISECONDS;
  if (isRecent && done < total) return;
  shown = { label, at: performance.now() };
  const filled = Math.round(BAR_CELLS * Math.min(1, done / (total || 1)));
  const bar = ` ${"█".repeat(filled)}${"░".repeat(BAR_CELLS - filled)} ${figures}`;
  const room = Math.max(8, (Deno.consoleSize().columns || 80) - 1 - bar.length);
  writeRaw(Deno.stderr, "\r\x1b[K");
  write(Deno.stderr, (label.length > room ? `${label.slice(0, room - 1)}…` : label) + bar);
}

export function showProgress({ stage, name, done, total }: Progress): void {
  if (stage === "build") {
    showBar(`Compiling the ${name} library, once`, done, total, `${done}/${total}`);
  } else if (stage === "download" || Deno.stderr.isTerminal()) {
    const label = `${stage === "load" ? "Loading" : "Downloading"} ${name}`;
    showBar(label, done, total, `${describeBytes(done)} of ${describeBytes(total)}`);
  }
}
