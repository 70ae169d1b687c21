import { assert, assertAlmostEquals, assertEquals, assertMatch } from "@std/assert";
import * as fc from "fast-check";
import { loadModel } from "../../mod.ts";
import { modelOf } from "../../src/tasks/model.ts";
import { Runtime } from "../../src/tasks/runtime.ts";
import { edited, fixture } from "../formats/byte_model_support.ts";
import { temporaryFolder } from "../support/extras.ts";
import { concat, u32, utf8 } from "../support/gguf.ts";
import { NATIVE_ISAS } from "../support/isas.ts";
import { assertRefused, HELLO, logSoftmax } from "./support.ts";

const [CLM, BYTEGPT] = ["clm-all.clm", "bytegpt-bgb.bin"].map(fixture);
const heldOut = Deno.readFileSync(fixture("held_out.txt"));

/** A ByteGPT of one layer, 4 wide, with a block of 4. */
function writeByteGpt(path, vocabulary) {
  const length = 2 * vocabulary * 4 + 4 * 4 + (12 * 16 + 13 * 4) + 2 * 4;
  const weights = Float32Array.from({ length }, (_, i) => Math.sin(i * i));
  Deno.writeFileSync(
    path,
    concat([vocabulary, 4, 1, 1, 4].map(u32), new Uint8Array(weights.buffer)),
  );
  return path;
}

for (const file of ["clm-all.clm", "clm-fitted.clm", "bytegpt-plain.bin"]) {
  Deno.test(`${file} gives the same bits for any threads, batch, neighbours and ISA`, async () => {
    const call = fc.record({
      prompt: fc.uint8Array({ minLength: 1, maxLength: 40, size: "max" }),
      slotShuffleSeed: fc.option(fc.nat(), { nil: undefined }),
      seed: fc.nat(),
    });
    const free = fc.record({
      isa: fc.constantFrom(...NATIVE_ISAS),
      threads: fc.integer({ min: 1, max: 5 }),
      batch: fc.integer({ min: 1, max: 100 }),
    });
    const answer = (model, { prompt, ...options }) =>
      Promise.all([
        model.generate(prompt, { ...options, maxTokens: 6, logprobs: 1 }).result().then((r) =>
          r.logprobs
        ),
        model.tap(prompt.subarray(0, 16), { ...options, at: "logits" }).then(({ values }) =>
          values
        ),
        model.evaluate(heldOut.subarray(0, 200), { ...options, maxWindows: 3 }),
      ]);
    const property = fc.asyncProperty(
      fc.constantFrom(undefined, "q8_0"),
      free,
      fc.array(call, { minLength: 1, maxLength: 5 }),
      async (quantize, free, calls) => {
        await using plain = await loadModel(fixture(file), { quantize, threads: 1 });
        await using varied = await loadModel(fixture(file), { quantize, ...free });
        const together = await Promise.all(calls.map((one) => answer(varied, one)));
        assertEquals(together.at(-1), await answer(plain, calls.at(-1)));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 10 });
  });
}

Deno.test("many CLM windows share one step", async () => {
  await using runtime = await Runtime.load(CLM);
  const generate = (seed) => modelOf(runtime).generate("", { seed, maxTokens: 5 }).result();
  await Promise.all([...Array(10).keys()].map(generate));
  assertEquals(runtime.engine.steps, 5);
});

Deno.test("a ByteGPT caches its gated layers too, and rebuilds only once the window slides", async () => {
  await using runtime = await Runtime.load(BYTEGPT);
  const { executor } = runtime, run = executor.run.bind(executor), rows = [];
  executor.run = (segments) => (rows.push(segments[0].tokens.length), run(segments));
  await modelOf(runtime).generate("Seventeen bytes..", { maxTokens: 6 }).result();
  assertEquals(rows, [17, 1, 1, 1, 20, 20]);
});

Deno.test("a byte model writes as many bytes as asked for, and 256 unless told", async () => {
  for (const path of [CLM, BYTEGPT]) {
    await using model = await loadModel(path);
    for (const maxTokens of [0, 1, 50, undefined]) {
      const { ids, finishReason } = await model.generate("Hi", { maxTokens }).result();
      assertEquals([ids.length, finishReason], [maxTokens ?? 256, "length"]);
    }
  }
});

Deno.test("temperature 0 is greedy, a negative one is an error, and -Infinity weighs nothing", async () => {
  await using model = await loadModel(CLM);
  const logits = await model.logits("Hi");
  const first = async (options) =>
    (await model.generate("Hi", { maxTokens: 40, ...options }).result()).ids;
  assertEquals((await first({ temperature: 0 }))[0], logits.indexOf(Math.max(...logits)));
  await assertRefused(() => first({ temperature: -1 }), "invalid_argument", /temperature is -1/);
  const logitBias = Object.fromEntries([...Array(254).keys()].map((id) => [id, -Infinity]));
  assertEquals(new Set(await first({ logitBias, temperature: 100, seed: 1 })), new Set([254, 255]));
});

Deno.test("bytes that are not UTF-8 go in and come out, and the text is their decoding", async () => {
  await using model = await loadModel(BYTEGPT);
  const prompt = Uint8Array.of(0xff, 0xc3, 0x00, 0xe2, 0x82);
  const generation = model.generate(prompt, { seed: 3, temperature: 2, maxTokens: 200 });
  const pieces = await Array.fromAsync(generation);
  const { ids, text, usage } = await generation.result();
  assert(ids.some((id) => id > 0xf7) && usage.promptTokens === 5);
  assertEquals(text, new TextDecoder().decode(Uint8Array.from(ids)));
  assertEquals(pieces.map((piece) => piece.text).join(""), text);
  assertEquals(await model.logits("é€"), await model.logits(utf8("é€")));
});

Deno.test("a vocabulary other than 256 is taken from the file, and ids are checked", async () => {
  using folder = temporaryFolder();
  await using wide = await loadModel(writeByteGpt(`${folder.path}/wide`, 300));
  assertEquals((await wide.logits("Hi")).length, 300);
  assertEquals((await wide.tap([299], { at: "logits" })).shape, [1, 300]);
  assertEquals((await wide.generate([299], { maxTokens: 9 }).result()).text, "");
  await assertRefused(() => wide.generate("Hi").result(), "unsupported", /give token ids/);
  await using narrow = await loadModel(writeByteGpt(`${folder.path}/narrow`, 100));
  assertEquals((await narrow.logits("Abc")).length, 100);
  await assertRefused(() => narrow.logits("z"), "invalid_argument", /id 122 .* has 100 tokens/);
});

Deno.test("an unknown trailer is refused by offset and tag, unless it is to be ignored", async () => {
  using folder = temporaryFolder();
  const path = `${folder.path}/model`;
  Deno.writeFileSync(path, edited({ file: "clm-all.clm", append: utf8("CLMS....") }));
  await assertRefused(() => loadModel(path), "invalid_file", /at byte \d+ .* "CLMS"/);
  // A folder that holds one byte model will do for the file.
  await using cut = await loadModel(folder.path, { ignoreTrailingBytes: true });
  await using whole = await loadModel(CLM);
  assertEquals(await cut.logits("Hi"), await whole.logits("Hi"));
});

Deno.test("slot controls are checked, and do nothing to a model without slots", async () => {
  await using model = await loadModel(fixture("clm-plain.clm"));
  assertEquals(
    await model.logits("Hi", { slotGamma: 3, slotShuffleSeed: 0 }),
    await model.logits("Hi"),
  );
  for (
    const bad of [{ slotGamma: NaN }, { slotGamma: 1e39 }, { slotGamma: "1" }, {
      slotShuffleSeed: -1,
    }, { slotShuffleSeed: 2 ** 32 }]
  ) {
    await assertRefused(
      () => model.logits("Hi", bad),
      "invalid_argument",
      RegExp(Object.keys(bad)[0]),
    );
  }
  await assertRefused(() => model.chat(HELLO).result(), "unsupported", /no chat template/);
});

Deno.test("a ByteGPT is evaluated with its block as the window", async () => {
  await using model = await loadModel(BYTEGPT);
  const text = heldOut.subarray(0, 21 + 2 * 7);
  const sums = [0, 0];
  for (const start of [0, 7]) {
    for (let row = 0; row < 20; row++) {
      const logs = logSoftmax(await model.logits(text.subarray(start, start + row + 1)));
      [start + row + 1, start + 20 - row].forEach((at, i) =>
        sums[i] -= Math.max(logs[text[at]], Math.log(1e-6))
      );
    }
  }
  const { crossEntropy, shuffled, windows, window } = await model.evaluate(text, { maxWindows: 2 });
  assertEquals([windows, window], [2, 20]);
  assertAlmostEquals(crossEntropy, sums[0] / 40, 1e-5);
  assertAlmostEquals(shuffled, sums[1] / 40, 1e-5);
  assertEquals((await model.evaluate(text, { maxWindows: 1e15 })).windows, 15);
  for (const [bytes, windows] of [[21, 1], [40, 1], [41, 2], [61, 3]]) {
    assertEquals((await model.evaluate(heldOut.subarray(0, bytes))).windows, windows);
  }
});

Deno.test("a corpus too long for an array is evaluated, and such a prompt is refused", async () => {
  await using model = await loadModel(CLM);
  const corpus = new Uint8Array(140e6);
  assertEquals((await model.evaluate(corpus, { maxWindows: 2 })).windows, 2);
  await assertRefused(() => model.logits(corpus), "invalid_argument", /140000000/);
});

for (const name of ["bytegpt-demo", "clm-demo"]) {
  Deno.test(`${name} beats both baselines on a novel it never saw, quantized or not`, async () => {
    await using model = await loadModel(name);
    await using quantized = await loadModel(name, { quantize: "q8_0" });
    const [exact, rough] = await Promise.all(
      [model, quantized].map((one) => one.evaluate(heldOut, { maxWindows: 60 })),
    );
    assert(exact.green && exact.crossEntropy < 1.6, JSON.stringify(exact));
    assert(rough.crossEntropy !== exact.crossEntropy);
    assertAlmostEquals(rough.crossEntropy, exact.crossEntropy, 0.01);
  });

  Deno.test(`${name} writes mostly English words`, async () => {
    await using model = await loadModel(name);
    const { text } = await model.generate("Once upon", { seed: 1 }).result();
    assertMatch(text, /^[ -~\n]+$/);
    const wordsOf = (text) => text.toLowerCase().match(/[a-z]+/g);
    const known = new Set(wordsOf(new TextDecoder().decode(heldOut)));
    assert(
      wordsOf(text).filter((word) => known.has(word)).length > 0.6 * wordsOf(text).length,
      text,
    );
  });
}
