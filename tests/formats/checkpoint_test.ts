import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { TroodonError } from "../../src/errors.ts";
import { openCheckpoint } from "../../src/formats/checkpoint.ts";
import { concat, ggufBytes, u32, u64, utf8, value, vector } from "../support/gguf.ts";
import { safetensorsBytes } from "../support/safetensors.ts";
import { assertRefused, folderWith, jsonFrom } from "./support.ts";

const weights = (...names) =>
  safetensorsBytes(
    Object.fromEntries(names.map((name) => [name, { data: Float32Array.of(1, 2) }])),
  );
const GGUF = ggufBytes({ tensors: [vector("g", 8)] });
const CONFIG = { "config.json": { model_type: "llama" } };
const SHARDED = {
  ...CONFIG,
  "model.safetensors.index.json": { weight_map: { a: "1.safetensors", b: "2.safetensors" } },
  "1.safetensors": weights("a"),
  "2.safetensors": weights("b"),
};

function open(files, name = "") {
  using folder = folderWith(files);
  return openCheckpoint(`${folder.path}/${name}`);
}

const tensorNames = (files, name) => [...open(files, name).tensors.keys()];

Deno.test("openCheckpoint() goes by a file's content, not its extension", () => {
  assertEquals(open({ "m.safetensors": GGUF }, "m.safetensors").format, "gguf");
  assertEquals(open({ ...CONFIG, "m.gguf": weights("a") }, "m.gguf").format, "safetensors");
  assertEquals(open({ blob: GGUF, "notes.txt": "hello" }).format, "gguf");
});

Deno.test("openCheckpoint() reads a transformers folder's settings through links", () => {
  using folder = folderWith({
    "blobs/1": weights("a"),
    "blobs/2": { eos_token_id: 2 },
    "s/config.json": { n: 1 },
  });
  Deno.symlinkSync("../blobs/1", `${folder.path}/s/model.safetensors`);
  Deno.symlinkSync("../blobs/2", `${folder.path}/s/generation_config.json`);
  for (const name of ["s", "s/model.safetensors"]) {
    const { path, config, generationConfig } = openCheckpoint(`${folder.path}/${name}`);
    assertEquals([path, config, generationConfig], [`${folder.path}/s`, { n: 1 }, {
      eos_token_id: 2,
    }]);
  }
});

Deno.test("openCheckpoint() joins the shards that the index names, and no other file", () => {
  const files = { ...SHARDED, "consolidated.safetensors": weights("a", "x"), "m.gguf": GGUF };
  assertEquals(tensorNames(files), ["a", "b"]);
  assertEquals(tensorNames(files, "2.safetensors"), ["a", "b"]);
});

Deno.test("openCheckpoint() names what is wrong with shards or their index", async () => {
  const index = (weight_map) => ({ "model.safetensors.index.json": { weight_map } });
  for (
    const [changes, code, words] of [
      [index({ a: "3.safetensors" }), "not_found", '"3.safetensors" is missing'],
      [index({ a: "../1.safetensors" }), "invalid_file", "same folder"],
      [index(null), "invalid_file", "weight_map"],
      [{ "2.safetensors": weights("c") }, "invalid_file", '"b" is missing'],
      [{ "2.safetensors": weights("b", "a") }, "invalid_file", '"a" is also in'],
      [
        { "2.safetensors": "version https://git-lfs.github.com/spec/v1\n" },
        "invalid_file",
        "Git LFS",
      ],
    ]
  ) await assertRefused(() => open({ ...SHARDED, ...changes }), code, words);
});

Deno.test("openCheckpoint() finds a folder's one GGUF model among its companions", () => {
  const companions = {
    ...CONFIG,
    "mmproj-f16.gguf": GGUF,
    "._m.gguf": "junk",
    "imatrix.gguf": GGUF,
  };
  assertEquals(tensorNames({ ...companions, "m.gguf": GGUF }), ["g"]);

  const part = (no, name) =>
    ggufBytes({
      metadata: [["split.no", value.u32(no)], ["split.count", value.u32(2)]],
      tensors: [vector(name, 8)],
    });
  const parts = { "m-00001-of-00002.gguf": part(0, "a"), "m-00002-of-00002.gguf": part(1, "b") };
  assertEquals(tensorNames({ ...companions, ...parts }), ["a", "b"]);
});

Deno.test("openCheckpoint() says why a folder is not one model", async () => {
  for (
    const [files, code, words] of [
      [{ "a.gguf": GGUF, "b.gguf": GGUF }, "invalid_argument", "a.gguf, b.gguf"],
      [{ "mmproj.gguf": GGUF }, "not_found", "holds no model"],
      [{ ...CONFIG, "pytorch_model.bin": "x" }, "unsupported", "pickle"],
      [{ "model.safetensors": weights("a") }, "not_found", "no config.json"],
      [{ "m.gguf": "<html>" }, "invalid_file", "HTML"],
    ]
  ) await assertRefused(() => open(files), code, words);
});

Deno.test("openCheckpoint() says what a foreign file is", async () => {
  await assertRefused(() => open({}, "m.gguf"), "not_found", "m.gguf", "no such file");
  for (
    const [content, words] of [
      ["", "empty"],
      ["\ufeff\n<!DOCTYPE html><html>", "HTML page"],
      ["version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"],
      ["PK\x03\x04archive/data.pkl", "zip"],
      [Uint8Array.of(0x80, 0x02, 0x8a, 0x0a, 0x6c, 0xfc), "pickle"],
      ["tjgg\x03\0\0\0", "old GGML"],
      [new Uint8Array(100), "zeros"],
      ["Entry not found", 'the text "Entry not found"'],
      [Uint8Array.of(0x89, 0x50, 0x4e, 0x47), "the bytes 89 50 4e 47"],
    ]
  ) {
    await assertRefused(
      () => open({ "m.gguf": content }, "m.gguf"),
      "invalid_file",
      "m.gguf",
      words,
    );
  }
});

Deno.test("openCheckpoint() names the Deno permission that it lacks", async () => {
  using folder = folderWith({
    "m.gguf": GGUF,
    "main.js": `import { openCheckpoint } from "${
      import.meta.resolve("../../src/formats/checkpoint.ts")
    }";
      try { openCheckpoint(Deno.args[0]); }
      catch (e) { console.log(JSON.stringify([e.code, e.message])); }`,
  });
  const args = [
    "run",
    "--no-prompt",
    "--no-config",
    `${folder.path}/main.js`,
    `${folder.path}/m.gguf`,
  ];
  const [code, message] = await jsonFrom(Deno.execPath(), args);
  assertEquals([code, message.includes("--allow-read")], ["permission_denied", true]);
});

Deno.test("openCheckpoint() gives tensors inside the file or a TroodonError, however it is damaged", async () => {
  const metadata = [
    ["general.alignment", value.u32(32)],
    ["tokens", value.strings(["a", "é", ""])],
    ["scores", concat(u32(9), u32(6), u64(1), u32(0))],
  ];
  const originals = [
    ggufBytes({ metadata, tensors: [vector("a", 8), vector("b", 8)] }),
    weights("a", "b"),
  ];
  const patch = fc.oneof(
    fc.uint8Array({ minLength: 1, maxLength: 2 }),
    fc.nat(45).map((small) => Uint8Array.of(small)),
    fc.constantFrom(
      u64(-1),
      u64(2 ** 31),
      u64(2 ** 53),
      u32(0),
      ...["null", "-1", "[]", "1e99", "9"].map(utf8),
    ),
  );
  const edits = fc.array(fc.tuple(fc.noBias(fc.nat(2 ** 16)), patch), {
    minLength: 1,
    maxLength: 3,
  });
  using folder = folderWith(CONFIG);
  const path = `${folder.path}/m`, outcomes = new Set();

  const holds = (original, edits, cut) => {
    const edited = original.slice();
    for (const [at, bytes] of edits) edited.set(bytes, at % (edited.length - bytes.length));
    const bytes = edited.subarray(0, cut ?? undefined);
    Deno.writeFileSync(path, bytes);
    let result;
    try {
      result = openCheckpoint(path);
    } catch (error) {
      result = error;
    }
    outcomes.add(result.format ?? result.code);
    if (result instanceof Error) return assert(result instanceof TroodonError, result.stack);
    for (const tensor of result.tensors.values()) {
      assert(tensor.offset + tensor.bytes <= bytes.length);
    }
  };
  const property = fc.property(
    fc.constantFrom(...originals),
    edits,
    fc.option(fc.nat(2000)),
    holds,
  );
  await fc.assert(property, { seed: 1, numRuns: 1500 });
  assertEquals([...outcomes].sort(), ["gguf", "invalid_file", "safetensors", "unsupported"]);
});
