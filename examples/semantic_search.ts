// Embeds a few texts once, and finds the nearest for each question. It needs no download.
// deno run -A examples/semantic_search.ts [EMBEDDER]
import { loadEmbedder } from "@troodon/troodon";

const answers = [
  "If you forget your login, ask for a new one by e-mail.",
  "Orders are shipped within two days.",
  "You can get your money back for thirty days.",
];

await using embedder = await loadEmbedder(Deno.args[0]);
const corpus = await embedder.embed(answers, { promptName: "document" });
for (const question of ["reset my password", "when will the delivery arrive?", "refund policy"]) {
  const [{ index, score }] = await embedder.similar(question, corpus);
  console.log(`${question}\n  ${score.toFixed(2)}  ${answers[index]}`);
}
