import { assert, assertEquals } from "@std/assert";
import { MAIN, outcome, ROOT, startDeno } from "../support/cli.ts";
import { notInstalled, testUnless } from "../support/extras.ts";
import { CHAT, load } from "../tasks/support.ts";

const missing = Deno.build.os !== "linux" ? "it needs Linux's script" : notInstalled("script");
const [CTRL_C, CTRL_D] = ["\x03", "\x04"];

/** A conversation with the tiny model, on the pseudo-terminal that `script` provides. */
function converse(flags) {
  const child = new Deno.Command("script", {
    args: [
      "-qec",
      `exec "$DENO" run -A "$MAIN" chat -m "$MODEL" --threads 1 ${flags}`,
      "/dev/null",
    ],
    cwd: ROOT,
    env: { DENO: Deno.execPath(), MAIN, MODEL: CHAT, SHELL: "/bin/sh", TERM: "xterm" },
    stdin: "piped",
    stdout: "piped",
    signal: AbortSignal.timeout(60_000),
  }).spawn();
  const keys = child.stdin.getWriter();
  const screen = child.stdout.pipeThrough(new TextDecoderStream()).getReader();
  /** Types, and waits until the screen has shown the pattern. */
  async function type(text, pattern) {
    await keys.write(new TextEncoder().encode(text));
    for (let shown = "";;) {
      const { value } = await screen.read();
      assert(value !== undefined, `Expected ${pattern} in ${JSON.stringify(shown)}`);
      const match = (shown += value).match(pattern);
      if (match) return match;
    }
  }
  async function leave(key) {
    await keys.write(new TextEncoder().encode(key));
    while (!(await screen.read()).done);
    await keys.close();
    return (await child.status).code;
  }
  return { type, leave };
}

testUnless(missing, "a paste is one turn, and what is cleared or dropped is not sent", async () => {
  await using model = await load();
  const lengthOf = async (content) =>
    (await model.chat([{ role: "user", content }], { maxTokens: 0 }).result()).usage.promptTokens;
  const { type, leave } = converse("--max-tokens 2");
  const send = async (text) => Number((await type(text, /(\d+) prompt tokens[^]*> /))[1]);
  await type("", /leaves[^]*> /);
  await type("one\r\rtwo\r\nthree", /three/);
  assertEquals(await send("\r"), await lengthOf("one\n\ntwo\nthree"));
  await type("/clear\r", /forgotten[^]*> /);
  await type("never\rmind", /mind/);
  await type(CTRL_C, /> /);
  assertEquals(await send("Hi\r"), await lengthOf("Hi"));
  assertEquals(await leave(CTRL_D), 0);
});

testUnless(missing, "Ctrl-C stops an answer, and leaves only at an empty prompt", async () => {
  const { type, leave } = converse("--ignore-eos --context 1000000");
  await type("", /leaves[^]*> /);
  for (let turn = 0; turn < 2; turn++) {
    await type("Hi\r", /\n[^]{20}/);
    await type(CTRL_C, /Stopped[^]*> /);
  }
  assertEquals(await leave(CTRL_C), 0);
});

Deno.test("in a pipe, work that reports in turns is announced once", async () => {
  const { stderr } = await outcome(startDeno(["run", "-A", "-"], {
    stdin: `
      import { showProgress } from ${
      JSON.stringify(import.meta.resolve("../../src/cli/terminal.ts"))
    };
      for (const stage of ["build", "download"]) {
        for (const done of [0, 1]) {
          for (const name of ["a", "b"]) showProgress({ stage, name, done, total: 1 });
        }
      }`,
  }));
  assertEquals(stderr.trim().split("\n"), [
    "Compiling the a library, once",
    "Compiling the b library, once",
    "Downloading a",
    "Downloading b",
  ]);
});
