// Calls that run at the same time share each pass over the weights. There is nothing to set up.
// deno run -A examples/concurrent_calls.ts [MODEL]
import { loadModel } from "@troodon/troodon";

await using model = await loadModel(Deno.args[0], { promptCacheBytes: 0 });

const animals = ["owl", "fox", "crab", "whale", "moth", "otter", "heron", "newt"];
const ask = (animal: string) =>
  model.chat([{ role: "user", content: `Describe the ${animal}.` }], { seed: 1, maxTokens: 24 })
    .result();

console.time("One after another");
for (const animal of animals) await ask(animal);
console.timeEnd("One after another");

console.time("All at once");
const answers = await Promise.all(animals.map(ask));
console.timeEnd("All at once");

for (const [i, { text }] of answers.entries()) {
  console.log(`${animals[i]}: ${JSON.stringify(text)}`);
}
