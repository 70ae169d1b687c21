import { assert, assertEquals } from "@std/assert";
import { dequantize } from "../../src/formats/dequantize.ts";
import { readGguf } from "../../src/formats/gguf.ts";
import { modelOf } from "../../src/tasks/model.ts";
import { Runtime } from "../../src/tasks/runtime.ts";
import { tap } from "../../src/tasks/tap.ts";
import { fixture } from "../formats/byte_model_support.ts";
import { storedBytes } from "../support/gguf.ts";
import { assertAllClose } from "../support/models.ts";
import { assertRefused, load, readJson, TINY } from "./support.ts";

const row = ({ values, shape: [, width] }, at) => values.subarray(at * width, (at + 1) * width);

for (const name of ["llama", "gpt2", "gemma3", "qwen3-moe"]) {
  Deno.test(`${name}'s tapped logits are those of each prefix, to the bit`, async () => {
    const { ids } = readJson(`${TINY}/${name}/expected.json`).cases[2];
    await using model = await load(`${TINY}/${name}`);
    // The main program and the tap's take turns on the device.
    const prefixes = [0, 63, 64, 299].map(async (
      at,
    ) => [at, await model.logits(ids.slice(0, at + 1))]);
    const tapped = await model.tap(ids, { at: "logits" });
    assertEquals([tapped.ids, tapped.shape], [ids, [300, model.info.vocabulary]]);
    for (const [at, logits] of await Promise.all(prefixes)) assertEquals(row(tapped, at), logits);
  });
}

Deno.test("taps run from the embedding, through the layers and the final norm, to the logits", async () => {
  const path = `${TINY}/llama/model.gguf`;
  const { tensors, metadata } = readGguf(path);
  const weights = (name) => dequantize(storedBytes(tensors.get(name)), tensors.get(name).type);
  await using model = await load(path);
  const points = [0, metadata.get("llama.block_count"), "hidden", "logits"];
  const [first, last, hidden, logits] = await Promise.all(
    points.map(async (at) => row(await model.tap([5, 9], { at }), 1)),
  );
  const { length } = first;
  assertEquals(first, weights("token_embd.weight").subarray(9 * length, 10 * length));
  const squares = last.reduce((sum, x) => sum + x * x, 0) / length;
  const root = Math.sqrt(squares + metadata.get("llama.attention.layer_norm_rms_epsilon"));
  assertAllClose(
    hidden,
    weights("output_norm.weight").map((gain, i) => last[i] / root * gain),
    1e-5,
  );
  const output = weights("output.weight");
  assertAllClose(
    logits,
    logits.map((_, id) => hidden.reduce((sum, x, i) => sum + x * output[id * length + i], 0)),
    1e-5,
  );
});

Deno.test("a tap outside the model, the context or the memory is refused", async () => {
  await using model = await load(fixture("bytegpt-plain.bin"));
  for (const at of [3, -1, 0.5, "length", null]) {
    await assertRefused(() => model.tap("Hi", { at }), "invalid_argument", /layer from 0 to 2/);
  }
  await assertRefused(() => model.tap(""), "invalid_argument", /empty/);
  await assertRefused(() => model.tap("x".repeat(17)), "context_length_exceeded", /17 .* 16/);
  await using runtime = await Runtime.load(fixture("clm-plain.clm"));
  const cramped = Object.create(runtime, { cacheBytes: { value: 1e6 } });
  await assertRefused(() => tap(cramped, "x".repeat(5000), {}), "out_of_memory", /5000 tokens/);
});

Deno.test("aborting a tap leaves other calls alone, and disposing fails it cleanly", async () => {
  const runtime = await Runtime.load(`${TINY}/llama`);
  const model = modelOf(runtime), ids = Array(500).fill(1);
  const controller = new AbortController();
  const [stopped, logits] = [model.tap(ids, { signal: controller.signal }), model.logits(ids)];
  queueMicrotask(() => queueMicrotask(() => controller.abort()));
  await assertRefused(() => stopped, "aborted", /cancelled/);
  assertEquals(await logits, row(await model.tap(ids, { at: "logits" }), 499));

  const running = assertRefused(() => model.tap(ids), "disposed", /disposed/);
  await Promise.resolve();
  await model.dispose();
  assert(await running);
  await assertRefused(() => model.tap(ids), "disposed", /disposed/);
});
