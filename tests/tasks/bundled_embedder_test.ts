import { assertAlmostEquals, assertEquals } from "@std/assert";
import { cosineSimilarity, loadEmbedder } from "../../mod.ts";
import { outcome, ROOT, startDeno } from "../support/cli.ts";
import { temporaryFolder, testUnless } from "../support/extras.ts";
import { notPulled, readFixture } from "../support/models.ts";

const TEACHER = "sentence-transformers/all-MiniLM-L6-v2";

/** Pearson's correlation of the ranks. */
function spearman(...lists) {
  const [a, b] = lists.map((list) => {
    const rank = new Map(list.toSorted((x, y) => x - y).map((value, index) => [value, index]));
    return list.map((value) => rank.get(value) - (list.length - 1) / 2);
  });
  return cosineSimilarity(a, b);
}

testUnless(
  notPulled(TEACHER),
  "the bundled embedder ranks all pairs of unseen texts with its README's Spearman",
  async () => {
    const { texts } = readFixture("embedders/held_out.json");
    const pairs = texts.flatMap((_, a) => Array.from({ length: a }, (_, b) => [a, b]));
    const cosines = await Promise.all([undefined, TEACHER].map(async (name) => {
      await using embedder = await loadEmbedder(name);
      const vectors = await embedder.embed(texts, { truncate: true });
      return pairs.map(([a, b]) => cosineSimilarity(vectors[a], vectors[b]));
    }));
    assertAlmostEquals(spearman(...cosines), 0.827, 0.003);
  },
);

Deno.test("the bundled embedder finds answers that share no word with the question", async () => {
  await using embedder = await loadEmbedder();
  const pairs = [
    ["reset my password", "I forgot the login"],
    ["a puppy barks", "dogs make noise"],
    ["heavy rain tomorrow", "the weather forecast says storms"],
    ["buy shares", "investing in the stock market"],
  ];
  const corpus = await embedder.embed(pairs.map(([, answer]) => answer));
  for (const [index, [question]] of pairs.entries()) {
    assertEquals((await embedder.similar(question, corpus))[0].index, index, question);
  }
  assertEquals([embedder.info.dimensions, embedder.info.context], [384, 128]);
});

Deno.test("the bundled models load when the package is imported from a URL, and then offline", async () => {
  using folder = temporaryFolder();
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async ({ url }) => {
    const { pathname } = new URL(url);
    const type = pathname.endsWith(".ts") ? "application/typescript" : "text/plain";
    const bytes = await Deno.readFile(ROOT + pathname).catch(() => null);
    return new Response(bytes, { status: bytes ? 200 : 404, headers: { "content-type": type } });
  });
  Deno.writeTextFileSync(
    `${folder.path}/main.ts`,
    `import { loadEmbedder, loadModel } from "http://127.0.0.1:${server.addr.port}/mod.ts";
    await using embedder = await loadEmbedder();
    await using model = await loadModel("clm-demo");
    console.log(JSON.stringify([[...await embedder.embed("Hi")], (await model.logits("Hi")).length]));`,
  );
  const options = {
    cwd: folder.path,
    env: { DENO_DIR: `${folder.path}/deno`, NO_PROXY: "127.0.0.1" },
  };
  const run = (...flags) => outcome(startDeno(["run", "-A", ...flags, "main.ts"], options));
  const online = await run().finally(() => server.shutdown());
  await using embedder = await loadEmbedder();
  const expected = `${JSON.stringify([[...await embedder.embed("Hi")], 256])}\n`;
  for (const { stdout, stderr } of [online, await run("--cached-only")]) {
    assertEquals(stdout, expected, stderr);
  }
});
