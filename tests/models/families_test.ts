import { assert, assertEquals } from "@std/assert";
import { loadModel } from "../../mod.ts";
import { Engine } from "../../src/engine/engine.ts";
import { Interpreter } from "../../src/graph/interpreter.ts";
import { inspect } from "../../src/tasks/inspect.ts";
import { openModel } from "../../src/tasks/open_model.ts";
import { assertAllClose, FIXTURES, readFixture } from "../support/models.ts";

const GREEDY = { temperature: 0, ignoreEos: true };

for (const { name } of Deno.readDirSync(`${FIXTURES}/tiny`)) {
  const { cases, ggufCases = cases } = readFixture(`tiny/${name}/expected.json`);
  for (const [file, expected] of [["", cases], ["model.gguf", ggufCases]]) {
    Deno.test(`${name} from ${file || "safetensors"} gives transformers' results`, async () => {
      for (const { ids, logits, greedy, context } of expected) {
        const path = `${FIXTURES}/tiny/${name}/${file}`;
        await using model = await loadModel(path, { cacheType: "f32", context });
        assertAllClose(await model.logits(ids), logits, 2e-4, `${ids.length} tokens`);
        const result = await model.generate(ids, { ...GREEDY, maxTokens: greedy.length }).result();
        assertEquals(result.ids, greedy);
      }
    });
  }

  Deno.test(`the interpreter alone gives transformers' logits for ${name}`, async () => {
    const { ids, logits, context } = cases[1];
    const { program, limits } = await openModel(`${FIXTURES}/tiny/${name}`, { context });
    const executor = new Interpreter(program, limits, "f32");
    let actual;
    await new Engine(executor, { cacheBytes: Infinity, promptCacheBytes: 0 })
      .run({ prompt: ids, accept: (row) => void (actual = row) });
    assertAllClose(actual, logits, 2e-4);
  });
}

Deno.test("Gemma 3's sliding layers take no more memory as the context grows", async () => {
  const cacheOf = async (name, context) =>
    (await inspect(`${FIXTURES}/tiny/${name}`, { context })).memory.cache;
  // One of its seven layers is global.
  const growth = await cacheOf("gemma3", 2 ** 16) / await cacheOf("gemma3", 64);
  assert(growth > 1024 / 7 && growth < 1024 / 6.5, `it grew ${growth} times`);
});
