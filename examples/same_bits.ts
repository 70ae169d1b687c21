// A prompt's logits have the same bits whatever the threads, the batch or the prompt cache.
// deno run -A examples/same_bits.ts [MODEL]
import { loadModel } from "@troodon/troodon";

const prompt = "The quick brown fox jumps over the lazy dog, and then";

async function show(label: string, logits: Float32Array): Promise<void> {
  const hash = await crypto.subtle.digest("SHA-256", logits.slice());
  console.log(`${new Uint8Array(hash, 0, 8).toHex()}  ${label}`);
}

await using model = await loadModel(Deno.args[0]);
const [inBatch] = await Promise.all(
  [prompt, "Hello", "1, 2, 3,"].map((text) => model.logits(text)),
);
await show("beside two other prompts", inBatch);
await show("from the prompt cache", await model.logits(prompt));

await using slow = await loadModel(Deno.args[0], { threads: 1, batch: 1 });
await show("on one thread, a token at a time", await slow.logits(prompt));
