import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { evaluate } from "../../src/tasks/measure/evaluate.ts";
import { inspect } from "../../src/tasks/inspect.ts";
import { Runtime } from "../../src/tasks/runtime.ts";
import { fixture } from "../formats/byte_model_support.ts";
import { outcome, ROOT, startDeno, startTroodon, troodon, troodonJson } from "../support/cli.ts";
import { temporaryFolder } from "../support/extras.ts";
import { MockHub } from "../support/mock_hub.ts";
import { writeFiles } from "../support/safetensors.ts";
import { CHAT, HELLO, load, TINY } from "../tasks/support.ts";

const SAMPLING = ["--seed", 7, "--max-tokens", 12, "--ignore-eos"];
const OPTIONS = { seed: 7, maxTokens: 12, ignoreEos: true };
const asLine = (text) => text.endsWith("\n") ? text : `${text}\n`;

Deno.test("chat gives the library's answer, with timings on stderr alone", async () => {
  await using model = await load();
  const messages = [{ role: "system", content: "Be brief." }, ...HELLO];
  const expected = await model.chat(messages, OPTIONS).result();
  const line = ["chat", "-m", CHAT, "--system", "Be brief.", ...SAMPLING];
  const [{ runtime, ...json }, plain] = await Promise.all([
    troodonJson([...line, "Hello"]),
    troodon([...line, "-"], { stdin: "Hello" }),
  ]);
  assertEquals(json, expected);
  assertEquals(runtime, { device: "cpu", isa: model.info.isa, threads: 1, steps: 12 });
  assertEquals([plain.code, plain.stdout], [0, asLine(expected.text)]);
  assertMatch(plain.stderr, /12 new .* seed 7 · 1 thread/);
});

Deno.test("a piped conversation answers each line with the earlier turns in view", async () => {
  await using model = await load();
  const first = (await model.chat(HELLO, OPTIONS).result()).text;
  const turns = [...HELLO, { role: "assistant", content: first }, {
    role: "user",
    content: "And?",
  }];
  const second = (await model.chat(turns, OPTIONS).result()).text;
  const stdin = "Hello\r\n\nAnd?";
  const { code, stdout, stderr } = await troodon(["chat", "-m", CHAT, ...SAMPLING], { stdin });
  assertEquals([code, stdout], [0, asLine(first) + asLine(second)]);
  assertMatch(stderr, /\(\d+ cached\)/);
});

Deno.test("chat takes a template from a file, and its variables from flags", async () => {
  using folder = temporaryFolder();
  const template = "{% if loud is false %}{{ name }}{% endif %}{{ messages[0].content }}";
  writeFiles(folder.path, { "t.jinja": `\ufeff${template}\r\n` });
  const flags = [
    "--chat-template",
    "t.jinja",
    "--template-variable",
    "loud=false",
    "--template-variable",
    "name=Ada",
  ];
  const line = ["chat", "-m", CHAT, ...flags, ...SAMPLING, "Hi"];
  const { ids } = await troodonJson(line, { cwd: folder.path });
  await using model = await load();
  assertEquals(ids, (await model.generate("AdaHi", OPTIONS).result()).ids);
});

Deno.test("run passes every sampling flag on", async () => {
  const options = {
    ...{ temperature: 1.5, topK: 40, topP: 0.95, minP: 0.01, seed: -3, maxTokens: 30 },
    ...{ repetitionPenalty: 1.3, presencePenalty: 0.5, frequencyPenalty: -0.5, logprobs: 1 },
  };
  const flags = Object.entries(options)
    .flatMap(([name, value]) => [`--${name.replace(/[A-Z]/, "-$&").toLowerCase()}`, value]);
  const biases = ["--logit-bias", "2=-inf", "--logit-bias", "259=3", "--stop", "e", "--stop", "zz"];
  const json = await troodonJson(["run", "-m", CHAT, ...flags, ...biases, "We", "counted"]);
  await using model = await load();
  const more = { logitBias: { 2: -Infinity, 259: 3 }, stop: ["e", "zz"] };
  const expected = await model.generate("We counted", { ...options, ...more }).result();
  assertEquals(json, { ...expected, runtime: json.runtime });
});

Deno.test("run prints ids for a model without a tokenizer", async () => {
  await using model = await load(`${TINY}/gpt2`);
  const { ids } = await model.generate([1, 2], OPTIONS).result();
  const { stdout } = await troodon(["run", "-m", `${TINY}/gpt2`, "--ids", "1, 2", ...SAMPLING]);
  assertEquals(stdout, `${ids.join()}\n`);
});

Deno.test("logits prints every bit as JSON, and the likeliest first as a table", async () => {
  await using model = await load(CHAT, { quantize: "q4_0", cacheType: "f32" });
  const expected = [...await model.logits("We counted\n")];
  const line = ["logits", "-m", CHAT, "--quantize", "Q4_0", "--cache-type", "f32", "--seed", 1];
  const [{ logits }, { stdout }] = await Promise.all([
    troodonJson(line, { stdin: "We counted\n" }),
    troodon([...line, "We counted\n"]),
  ]);
  assertEquals(logits, expected);
  assertEquals(parseInt(stdout.split("\n")[1]), expected.indexOf(Math.max(...expected)));
});

Deno.test("tokenize encodes stdin exactly, with or without a dash", async () => {
  await using model = await load();
  const stdin = "\ufeff a<|im_end|>\r\n";
  const [{ ids }, dash, text] = await Promise.all([
    troodonJson(["tokenize", "-m", CHAT], { stdin }),
    troodon(["tokenize", "-m", CHAT, "-"], { stdin }),
    troodon(["tokenize", "-m", CHAT, "--", "-5"]),
  ]);
  assertEquals(model.detokenize(ids), stdin);
  assertEquals([dash.stdout, text.stdout], [`${ids}\n`, `${model.tokenize("-5")}\n`]);
});

Deno.test("eval scores a file or stdin, and runs the other model as stored", async () => {
  using folder = temporaryFolder();
  const text = "We counted the rain and the snails. ".repeat(8);
  writeFiles(folder.path, { "book.txt": text });
  await using runtime = await Runtime.load(CHAT, { quantize: "q4_0" });
  await using reference = await Runtime.load(CHAT);
  const expected = await evaluate(runtime, text, { window: 16, maxWindows: 2, reference });
  const line = ["eval", "-m", CHAT, "--quantize", "q4_0", "--context", 16, "--windows", 2];
  const [json, { stdout }] = await Promise.all([
    troodonJson([...line, `${folder.path}/book.txt`, "--against", CHAT]),
    troodon([...line, "-"], { stdin: text }),
  ]);
  assertEquals(json, { ...expected, window: 16, runtime: json.runtime });
  assert(json.klDivergence > 0 && json.runtime.steps > 0);
  assertMatch(stdout, new RegExp(`Perplexity +${expected.perplexity.toFixed(4)}\n$`));
});

Deno.test("bench reports both speeds and its workload", async () => {
  const json = await troodonJson([
    "bench",
    "-m",
    CHAT,
    "--prompt",
    8,
    "--generate",
    2,
    "--depth",
    3,
  ]);
  assert(json.prefillTokensPerSecond > 0 && json.decodeTokensPerSecond > 0);
  assertEquals([json.prompt, json.generate, json.depth, json.runtime.threads], [8, 2, 3, 1]);
});

Deno.test("bench leaves its warm-up out of a profile", async () => {
  for (const model of [CHAT, fixture("clm-plain.clm")]) {
    const [once, twice] = await Promise.all([1, 2].map(async (repeat) => {
      const flags = ["--prompt", 8, "--generate", 2, "--repeat", repeat, "--profile"];
      const { runtime } = await troodonJson(["bench", "-m", model, ...flags]);
      return runtime.profile.reduce((sum, { operations }) => sum + operations, 0);
    }));
    assert(once > 0);
    assertEquals(twice, 2 * once);
  }
});

Deno.test("inspect needs no native code, and its shares of formats add up", async () => {
  const options = { deno: ["--allow-read"] };
  const [json, { stdout }] = await Promise.all([
    troodonJson(["inspect", CHAT, "--context", 100], options),
    troodon(["inspect", "-m", `${TINY}/gpt2`], options),
  ]);
  assertEquals(json, await inspect(CHAT, { context: 100 }));
  assertMatch(stdout, /Formats +bf16 100.0%\n/);
  assertStringIncludes(stdout, "it has no tokenizer");
});

Deno.test("pull downloads a model that then runs offline by its name", async () => {
  using home = temporaryFolder();
  await using hub = new MockHub();
  hub.publish("a/b", { "b-F32.gguf": Deno.readFileSync(`${CHAT}/model.gguf`) });
  const env = { HF_HOME: home.path, HF_HUB_CACHE: "", HF_ENDPOINT: hub.url, NO_PROXY: "*" };
  const { path } = await troodonJson(["pull", "a/b"], { env: { ...env, HF_HUB_OFFLINE: "" } });
  const line = ["logits", "-m", "a/b:F32", "Hi"];
  const { logits } = await troodonJson(line, { env: { ...env, HF_HUB_OFFLINE: "1" } });
  await using model = await load(path);
  assertEquals(logits, [...await model.logits("Hi")]);
});

Deno.test("every command has help, and the manual has every command and flag", async () => {
  const manual = Deno.readTextFileSync(`${ROOT}docs/cli.md`);
  const { stdout } = await troodon(["--help"]);
  const names = [...stdout.matchAll(/^ {2}(\w+) /gm)].map(([, name]) => name);
  assert(names.includes("chat"));
  await Promise.all(names.map(async (name) => {
    const help = await troodon([name, "--help"]);
    assertEquals([help.code, help.stderr], [0, ""]);
    assertMatch(help.stdout, new RegExp(`^Usage: troodon ${name} [^]*Examples:`));
    assertStringIncludes(manual, `\`${name}`);
    for (const flag of help.stdout.match(/--[a-z-]+/g)) assert(manual.includes(flag), flag);
  }));
});

Deno.test("Ctrl-C exits with 130 and a closed pipe with 0, both without a message", async () => {
  const endless = ["run", "-m", CHAT, "Hi", "--ignore-eos", "--context", 1e6];
  const stopWith = async (stop) => {
    const child = startTroodon(endless), reader = child.stdout.getReader();
    await reader.read();
    await stop(child, reader);
    const stderr = await new Response(child.stderr).text();
    await reader.cancel();
    assert(!stderr.includes("troodon:"), stderr);
    return (await child.status).code;
  };
  const codes = await Promise.all([
    stopWith((child) => child.kill("SIGINT")),
    stopWith((_, reader) => reader.cancel()),
  ]);
  assertEquals(codes, [130, 0]);
});

Deno.test("the task and the installed command take paths from the user's folder", async () => {
  using root = temporaryFolder();
  const deno = (args, cwd = ROOT) => outcome(startDeno(args, { cwd, env: { INIT_CWD: cwd } }));
  const install = await deno(["task", "-q", "install", "--root", root.path]);
  assertEquals(install.code, 0, install.stderr);
  const args = ["inspect", "chat", "--json"];
  const installed = new Deno.Command(`${root.path}/bin/troodon`, {
    args,
    cwd: TINY,
    env: { PATH: `${Deno.execPath().replace(/\/[^/]*$/, "")}:${Deno.env.get("PATH")}` },
  });
  const runs = await Promise.all([
    outcome(installed),
    deno(["task", "-q", "troodon", ...args], TINY),
  ]);
  for (const { stdout, stderr } of runs) assertMatch(stdout, /^\{"name":"chat",/, stderr);
});
