import { assert, assertEquals } from "@std/assert";
import { loadModel } from "../../mod.ts";
import { testUnless } from "../support/extras.ts";
import { assertAllClose, notPulled, readFixture } from "../support/models.ts";

const GREEDY = { temperature: 0, ignoreEos: true, maxTokens: 16 };

for (const file of ["smollm2", "gpt2"]) {
  const { model: name, cases, chats = [] } = readFixture(`real/${file}.json`);
  testUnless(notPulled(name), `${name} gives transformers' logits and tokens`, async () => {
    await using model = await loadModel(name, { cacheType: "f32" });
    await Promise.all([
      ...cases.map(async ({ text, ids, logitIds, logits, greedy }) => {
        assertEquals(model.tokenize(text), ids);
        const all = await model.logits(text);
        assertAllClose(logitIds.map((id) => all[id]), logits, 2e-3, text.slice(0, 40));
        assertEquals((await model.generate(text, GREEDY).result()).ids, greedy);
      }),
      ...chats.map(async ({ messages, ids, greedy }) => {
        const reply = await model.chat(messages, GREEDY).result();
        assertEquals([reply.usage.promptTokens, reply.ids], [ids.length, greedy]);
      }),
    ]);
  });
}

const { model: name, cases } = readFixture("real/smollm2.json");
testUnless(notPulled(name), "the default model, in q8_0, stays near transformers", async () => {
  await using model = await loadModel();
  let divergence = 0;
  for (const { ids, logitIds, logits } of cases.slice(0, -1)) {
    const all = await model.logits(ids);
    const [ours, theirs] = [logitIds.map((id) => all[id]), logits].map((row) => {
      const total = row.reduce((sum, logit) => sum + Math.exp(logit), 0);
      return row.map((logit) => Math.exp(logit) / total);
    });
    divergence += theirs.reduce((sum, p, i) => sum + p * Math.log(p / ours[i]), 0);
  }
  const mean = divergence / (cases.length - 1);
  assert(mean > 1e-5 && mean < 0.02, `the KL divergence is ${mean}`);
});
