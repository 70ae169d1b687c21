import { assert, assertEquals, assertMatch } from "@std/assert";
import { Buffer } from "node:buffer";
import { folderWith } from "../formats/support.ts";
import { assertFails, troodon, troodonJson } from "../support/cli.ts";
import { assertAllClose, FIXTURES, readFixture } from "../support/models.ts";

const MEAN = ["-m", `${FIXTURES}/embedders/mean`];
const CLEAN = "Café prices rose.\nThe lamp is lit.\n";
/** The same two lines as people save them. */
const SAVED = {
  crlf: CLEAN.replaceAll("\n", "\r\n"),
  cr: CLEAN.replaceAll("\n", "\r"),
  bom: `\ufeff${CLEAN}`,
  utf16: Buffer.from(`\ufeff${CLEAN}`, "utf16le"),
  utf16be: Buffer.from(`\ufeff${CLEAN}`, "utf16le").swap16(),
  unfinished: CLEAN.trimEnd(),
  blank: `${CLEAN}\n \n`,
};
const latin1 = Buffer.from(CLEAN, "latin1");

Deno.test("embed takes words, ids, a file or a pipe, and writes JSON, lines or .npy", async () => {
  const { cases: [, first, second] } = readFixture("embedders/mean/expected.json");
  using folder = folderWith({ lines: `${first.text}\n\n${second.text}` });
  const [words, ids, file, piped] = await Promise.all([
    troodonJson(["embed", ...MEAN, first.text, second.text]),
    troodonJson(["embed", ...MEAN, "--ids", first.ids]),
    troodonJson([
      "embed",
      ...MEAN,
      "--file",
      `${folder.path}/lines`,
      "-o",
      `${folder.path}/out.npy`,
    ]),
    troodon(["embed", ...MEAN], { stdin: first.text }),
  ]);
  assertAllClose(words.embeddings.flat(), [...first.embedding, ...second.embedding], 2e-5);
  assertEquals([ids.embeddings, file.lines], [[words.embeddings[0]], [1, 3]]);
  assertEquals(
    [...new Float32Array(Deno.readFileSync(`${folder.path}/out.npy`).buffer, 128)],
    words.embeddings.flat(),
  );
  assertEquals(piped.stdout.trim().split(" ").map(Math.fround), words.embeddings[0]);
});

Deno.test("a file of texts gives the same however it was saved, or names its encoding", async () => {
  using folder = folderWith({ ...SAVED, latin1, empty: "\n" });
  const embed = (name) => ["embed", "--file", `${folder.path}/${name}`];
  const { embeddings } = await troodonJson(["embed", ...CLEAN.trim().split("\n")]);
  await Promise.all([
    ...Object.keys(SAVED).map(async (name) =>
      assertEquals((await troodonJson(embed(name))).embeddings, embeddings, name)
    ),
    assertFails(embed("latin1"), 1, /Latin-1/),
    assertFails(embed("empty"), 1, /no line with text/),
  ]);
});

Deno.test("a text over the limit is cut with a warning, or refused with --no-truncate", async () => {
  const command = ["embed", ...MEAN, "short", "the lamp ".repeat(30)];
  const [{ stdout, stderr }] = await Promise.all([
    troodon([...command, "--json"]),
    assertFails([...command, "--no-truncate"], 1, /text 2: it comes to \d+ tokens .* limit is 32/),
  ]);
  assertEquals(JSON.parse(stdout).truncated, [1]);
  assertMatch(stderr, /^Truncated text 2: /);
});

Deno.test("rerank gives scores in the order of the texts, and prints the best first", async () => {
  const { cases } = readFixture("embedders/cross-identity/expected.json");
  const own = cases.filter(({ query }) => query === cases[0].query);
  const command = [
    "rerank",
    "-m",
    `${FIXTURES}/embedders/cross-identity`,
    cases[0].query,
    ...own.map(({ passage }) => passage),
  ];
  const [{ scores }, { stdout }] = await Promise.all([troodonJson(command), troodon(command)]);
  assert(own.length > 1);
  assertAllClose(scores, own.map(({ score }) => score), 2e-5);
  assertAllClose(
    stdout.trimEnd().split("\n").map(parseFloat),
    scores.toSorted((a, b) => b - a),
    1e-4,
  );
});

Deno.test("search prints path:line for the nearest passage, and leaves out binaries and ignored files", async () => {
  const answer = "If you forget your login,\nask for a new password by e-mail.";
  using folder = folderWith({
    ".gitignore": "old.md",
    "old.md": answer,
    "image.png": `\x89PNG\0\0${answer}`,
    "docs/help.md": `# Bread\n\nBake it for an hour.\n\n${answer}\n`,
    "docs/long.txt": "The tide came in over the rocks. ".repeat(400),
  });
  const search = ["search", "reset my password"], cwd = folder.path;
  const [{ stdout }, found, all] = await Promise.all([
    troodon([...search, "-n", 1], { cwd }),
    troodonJson([...search, "docs"], { cwd }),
    troodonJson([...search, "--all"], { cwd }),
    assertFails([...search, "absent"], 1, /"absent": no such file/, { cwd }),
  ]);
  assertMatch(
    stdout,
    /^docs\/help\.md:5: 0\.\d\d If you forget your login, ask for a new password by e-mail\.\n$/,
  );
  const [{ score, ...best }, next] = found.results;
  assertEquals([best, found.files, found.truncated], [
    { path: "docs/help.md", line: 5, text: answer },
    2,
    [],
  ]);
  assert(score > next.score);
  assertEquals(all.results.slice(0, 2).map(({ path }) => path), ["docs/help.md", "old.md"]);
});

Deno.test("search reads a file however it was saved, or says why it skips it", async () => {
  using folder = folderWith({ ...SAVED, latin1 });
  const { results, skipped } = await troodonJson(["search", "coffee", folder.path]);
  assertEquals(
    results.map(({ line, text, score }) => [line, text, score]),
    Object.keys(SAVED).map(() => [1, CLEAN.trim(), results[0].score]),
  );
  assertMatch(skipped.join(), /latin1.*Latin-1/);
});

Deno.test("inspect and tap know encoders, and chat says what to use instead", async () => {
  const [found, tapped] = await Promise.all([
    troodonJson(["inspect", "ternary-mini"]),
    troodonJson(["tap", ...MEAN, "--ids", "2,9,3"]),
    assertFails(["chat", ...MEAN, "Hi"], 1, /embed, search or rerank/),
  ]);
  assertEquals([found.architecture, found.yields, found.problems], [
    "ternlight",
    "384 dimensions",
    [],
  ]);
  assertEquals(tapped.shape, [3, 32]);
});

Deno.test("search keeps each hit on one line, and says what it cannot use", async () => {
  using folder = folderWith({
    "a\nb": "red\x1b[31m lamp",
    "image": "PNG\0\0",
    "wide": Uint8Array.of(255, 254, 0, 0, 97, 0, 0, 0),
  });
  const options = { cwd: folder.path };
  const [{ stdout, stderr }] = await Promise.all([
    troodon(["search", "lamp", ".", "image"], options),
    assertFails(
      ["search", "lamp", "a\nb", "--document-prompt", "a ".repeat(130)],
      1,
      /fit a passage/,
      options,
    ),
    assertFails(["embed", "--ids", 101, "--file", "image"], 2, /not both/, options),
  ]);
  assertMatch(stdout, /^"a\\nb":1: \S+ red \[31m lamp\n$/);
  assertMatch(stderr, /"image" is not text\n.*wide.*UTF-32/);
});
