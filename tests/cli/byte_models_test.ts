import { assert, assertAlmostEquals, assertEquals, assertMatch } from "@std/assert";
import { expected, fixture } from "../formats/byte_model_support.ts";
import { assertFails, startTroodon, troodon, troodonJson } from "../support/cli.ts";
import { temporaryFolder } from "../support/extras.ts";
import { assertAllClose } from "../support/models.ts";

const { file, cases, controls, taps, config, trailers } = expected.models.find(({ file }) =>
  file === "clm-all.clm"
);
const MODEL = ["-m", fixture(file)];

Deno.test("run needs no download, and writes English-like text", async () => {
  using empty = temporaryFolder();
  const env = { HF_HUB_OFFLINE: "1", HF_HOME: empty.path };
  const { code, stdout } = await troodon(["run", "Once upon", "--seed", "1"], { env });
  assertEquals([code, stdout.length], [0, 256]);
  assertMatch(stdout, /\b(the|and|of|to)\b/);
});

Deno.test("run takes raw bytes from a pipe and writes exactly the new ones", async () => {
  await Promise.all(
    cases.map(async ({ ids, sampled: [{ topK, temperature, seed, ids: drawn }] }) => {
      const flags = [
        "--top-k",
        topK,
        "--temperature",
        temperature,
        "--seed",
        seed,
        "--max-tokens",
        drawn.length,
      ];
      const { stdout, stderr } = await startTroodon(["run", "-", ...MODEL, ...flags], {
        stdin: Uint8Array.from(ids),
      }).output();
      assertEquals([...stdout], drawn);
      assertEquals(/sees the last 24 of/.test(new TextDecoder().decode(stderr)), ids.length > 24);
    }),
  );
});

Deno.test("logits and eval take the slot controls and the series as flags", async () => {
  const { gamma, shuffleSeed, ids, logits, evaluation } = controls.find((one) =>
    one.gamma !== null && one.shuffleSeed !== null
  );
  const flags = [...MODEL, "--slot-gamma", gamma, "--slot-shuffle-seed", shuffleSeed];
  const scoring = ["--windows", evaluation.maxWindows, "--logarithm", "series"];
  const [next, scores, empty] = await Promise.all([
    troodonJson(["logits", ...flags, "--ids", ids]),
    troodonJson(["eval", fixture("corpus.txt"), ...flags, ...scoring]),
    troodonJson(["logits", ...MODEL, "--ids", ""]),
  ]);
  assertAllClose(next.logits, logits, 2e-4);
  assertAllClose(empty.logits, cases.find(({ ids }) => ids.length === 0).logits, 2e-4);
  assertAlmostEquals(scores.crossEntropy, evaluation.seed.model, 1e-4);
  assertEquals([scores.green, scores.dimensions], [evaluation.seed.green, config]);
});

Deno.test("eval gives the verdict in words, and the cost of int8 activations", async () => {
  const model = fixture("clm-fitted.clm");
  const { stdout } = await troodon([
    "eval",
    fixture("corpus.txt"),
    "-m",
    model,
    "--quantize",
    "q8_0",
    "--against",
    model,
  ]);
  assertMatch(stdout, /Uniform baseline +5\.5452 nats, beaten\n.*beaten\nVerdict +green\n/);
  const divergence = Number(stdout.match(/KL divergence +(\S+)/)[1]);
  assert(divergence > 0 && divergence < 0.01, stdout);
});

Deno.test("inspect, tokenize and bench know byte models, and quantize refuses them", async () => {
  using folder = temporaryFolder();
  const [clm, bytegpt, tokens, ...speeds] = await Promise.all([
    troodonJson(["inspect", ...MODEL]),
    troodonJson(["inspect", fixture("bytegpt-bgb.bin")]),
    troodonJson(["tokenize", ...MODEL], { stdin: Uint8Array.of(0xff, 0) }),
    ...[file, "bytegpt-bgb.bin"].map((name) =>
      troodonJson(["bench", "-m", fixture(name), "--repeat", 1])
    ),
  ]);
  assertEquals([clm.architecture, clm.dimensions, clm.trailers], ["clm", config, trailers]);
  assertEquals([bytegpt.dimensions.block, bytegpt.trailers], [20, ["BGB"]]);
  assertEquals(tokens.ids, [0xff, 0]);
  assert(speeds.every((one) => one.prefillTokensPerSecond > 0 && one.decodeTokensPerSecond > 0));
  await assertFails(
    ["quantize", ...MODEL, "-o", `${folder.path}/a.gguf`],
    1,
    /not byte models/,
  );
});

Deno.test("tap prints JSON or writes a .npy file, and replaces no other kind of file", async () => {
  using folder = temporaryFolder();
  const [{ ids, hidden }] = taps, output = `${folder.path}/hidden.npy`;
  const tap = ["tap", ...MODEL, "--ids", ids];
  const [{ values, shape }] = await Promise.all([
    troodonJson(tap),
    troodonJson([...tap, "-o", output]),
  ]);
  assertAllClose(values[0], hidden[0], 1e-4);
  const bytes = Deno.readFileSync(output);
  assertMatch(new TextDecoder().decode(bytes), RegExp(`'shape': \\(${shape.join(", ")}\\)`));
  assertEquals([...new Float32Array(bytes.buffer, 128)], values.flat());

  Deno.writeTextFileSync(output, "notes");
  await assertFails([...tap, "-o", output], 1, /is not a \.npy file/);
  await assertFails([...tap, "--at", "last"], 2, /--at takes/);
});
