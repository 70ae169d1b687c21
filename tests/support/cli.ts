// Runs the command line, and other scripts of this repository, in processes of their own.
import { fileURLToPath } from "node:url";
import { assertEquals, assertMatch } from "@std/assert";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const MAIN = `${ROOT}src/cli/main.ts`;

/** Starts Deno with these arguments. `stdin` is all that the process gets to read. */
export function startDeno(args, { stdin = "", ...options } = {}) {
  const child = new Deno.Command(Deno.execPath(), {
    args,
    cwd: ROOT,
    ...options,
    env: { NO_COLOR: "1", DENO_NO_UPDATE_CHECK: "1", ...options.env },
    stdin: "piped",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
  // A process that fails early never reads its input.
  new Blob([stdin]).stream().pipeTo(child.stdin).catch(() => {});
  return child;
}

export async function outcome(child) {
  const { code, stdout, stderr } = await child.output();
  const text = (bytes) => new TextDecoder().decode(bytes);
  return { code, stdout: text(stdout), stderr: text(stderr) };
}

/** One thread is enough for a tiny model, and lets many of these run at once. */
export function startTroodon(args, { deno = ["-A"], ...options } = {}) {
  const threads = /^[a-z]/.test(args[0] ?? "") ? ["--threads", "1"] : [];
  const line = args.map(String).toSpliced(1, 0, ...threads);
  const config = ["--config", `${ROOT}deno.json`];
  return startDeno(["run", "--no-prompt", ...config, ...deno, MAIN, ...line], options);
}

export function troodon(args, options) {
  return outcome(startTroodon(args, options));
}

/** What a command that succeeds prints with --json. */
export async function troodonJson(args, options) {
  const { code, stdout, stderr } = await troodon([...args, "--json"], options);
  assertEquals(code, 0, stderr);
  assertMatch(stdout, /^\{.*\}\n$/);
  return JSON.parse(stdout);
}

/** The command exits with `code`, prints nothing on stdout and one matching line on stderr. */
export async function assertFails(args, code, pattern, options) {
  const { stderr, ...rest } = await troodon(args, options);
  assertEquals(rest, { code, stdout: "" }, `${args.join(" ")}: ${stderr}`);
  assertMatch(stderr, /^troodon: .*\n$/);
  assertMatch(stderr, pattern);
}
