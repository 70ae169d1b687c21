// Times one embedder in a process of its own: Troodon under Deno, or transformers.js under Node.
// Arguments: a file of sentences, the model, its precision, threads, and for the peer its folder.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import process from "node:process";

/** @typedef {(texts: string[]) => Promise<unknown>} Embed */

const [file, model, precision, threads, peerFolder] = process.argv.slice(2);
const QUERIES = [
  "reset my password",
  "how do I cancel an order",
  "why is the sky blue",
  "best way to learn a new language quickly",
  "what is the capital city of New Zealand",
];

/** @returns {Promise<[Embed, number[]]>} The embedder, and the batch sizes worth trying. */
async function load() {
  if (!peerFolder) {
    const { loadEmbedder } = await import("../mod.ts");
    const embedder = await loadEmbedder(model, {
      quantize: precision === "q8" ? "q8_0" : undefined,
    });
    return [(texts) => embedder.embed(texts), [Infinity]];
  }
  const { pipeline } = createRequire(resolve(peerFolder, "index.js"))("@huggingface/transformers");
  const options = { dtype: precision, session_options: { intraOpNumThreads: Number(threads) } };
  const extract = await pipeline("feature-extraction", model, options);
  return [(texts) => extract(texts, { pooling: "mean", normalize: true }), [4, 16, 32]];
}

/** @type {(work: () => Promise<unknown>) => Promise<number>} */
async function milliseconds(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

const [embed, batchSizes] = await load();
const latencies = [];
for (let i = 0; i < 600; i++) latencies.push(await milliseconds(() => embed([QUERIES[i % 5]])));

// The peer pads each batch to its longest text, so it gets them in order of length.
const sentences = readFileSync(file, "utf8").split("\n");
if (peerFolder) sentences.sort((a, b) => a.length - b.length);
let bulk = Infinity;
for (const size of batchSizes) {
  const all = async () => {
    for (let at = 0; at < sentences.length; at += size) await embed(sentences.slice(at, at + size));
  };
  bulk = Math.min(bulk, await milliseconds(all));
}
const query = latencies.slice(300).sort((a, b) => a - b)[150];
console.log(JSON.stringify({ query, bulk }));
process.exit();
