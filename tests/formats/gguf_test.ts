import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { readGguf } from "../../src/formats/gguf.ts";
import {
  concat,
  ggufBytes,
  sized,
  storedBytes,
  u32,
  u64,
  utf8,
  value,
  vector,
} from "../support/gguf.ts";
import { assertRefused, folderWith } from "./support.ts";

function read(bytes) {
  using folder = folderWith({ "m.gguf": bytes });
  return readGguf(`${folder.path}/m.gguf`);
}

Deno.test("readGguf() gives the type, size and outermost-first shape in versions 2 and 3", () => {
  const tensors = [{ name: "w", dimensions: [512, 3], typeId: 12, data: new Uint8Array(6 * 144) }];
  for (const version of [2, 3]) {
    const { type, shape, bytes } = read(ggufBytes({ tensors, version })).tensors.get("w");
    assertEquals({ type, shape, bytes }, { type: "q4_k", shape: [3, 512], bytes: 864 });
  }
});

Deno.test("readGguf() finds each tensor's own bytes at any alignment and header length", () => {
  const tensors = [vector("a", 1, 1), vector("b", 3, 2), vector("c", 5, 3)];
  for (const alignment of [1, 16, 64]) {
    for (let length = 0; length < alignment; length++) {
      const metadata = [["general.alignment", value.u32(alignment)], [
        "k",
        value.string("x".repeat(length)),
      ]];
      using folder = folderWith({ m: ggufBytes({ metadata, tensors, alignment }) });
      const stored = readGguf(`${folder.path}/m`).tensors;
      for (const { name, data } of tensors) assertEquals(storedBytes(stored.get(name)), data);
    }
  }
});

Deno.test("readGguf() refuses an alignment that is not a power of two", async () => {
  for (const declared of [value.u32(0), value.u32(24), value.string("32")]) {
    const bytes = ggufBytes({ metadata: [["general.alignment", declared]] });
    await assertRefused(() => read(bytes), "invalid_file", "general.alignment", "power of two");
  }
});

Deno.test("readGguf() gives 64-bit integers as numbers, and exactly among the typed values", () => {
  const metadata = [["one", concat(u32(10), u64(2n ** 63n + 1n))], [
    "many",
    concat(u32(9), u32(11), u64(2), u64(-1), u64(7)),
  ]];
  const checkpoint = read(ggufBytes({ metadata }));
  assertEquals([...checkpoint.metadata], [["one", 2 ** 63], ["many", [-1, 7]]]);
  assertEquals(checkpoint.typedMetadata.get("one"), { type: "u64", value: 2n ** 63n + 1n });
});

Deno.test("readGguf() gives back every string of a large vocabulary exactly", async () => {
  const tokens = [
    "\ufeff",
    "\ufeffusing",
    "",
    "\0",
    " ",
    "\ufffd",
    "🦙".repeat(40_000),
    "x".repeat(65_530),
    ...await fc.sample(fc.string({ unit: "binary", maxLength: 24 }), { seed: 1, numRuns: 10_000 }),
  ];
  const metadata = [["tokens", value.strings(tokens)], ["after", value.string("\ufeffend")]];
  const checkpoint = read(ggufBytes({ metadata }));
  assertEquals([...checkpoint.metadata], [["tokens", tokens], ["after", "\ufeffend"]]);
});

Deno.test("readGguf() keeps tokens that are halves of a character apart and distinct", () => {
  const tokens = ["é", Uint8Array.of(0x61, 0xc3), Uint8Array.of(0xa9), "z"];
  const { metadata } = read(ggufBytes({ metadata: [["tokens", value.strings(tokens)]] }));
  assertEquals(metadata.get("tokens"), ["é", "a\udcc3", "\udca9", "z"]);
});

Deno.test("readGguf() names the file and the missing size when the last 4 KiB are cut", async () => {
  const whole = ggufBytes({ tensors: [vector("a", 8), vector("b", 2048)] });
  const figures = `"b" ends at byte ${whole.length} but the file has ${whole.length - 4096} bytes`;
  const call = () => read(whole.subarray(0, -4096));
  await assertRefused(call, "invalid_file", "m.gguf", figures, "4096 are missing");
});

const counts = (tensors, keys) => concat(utf8("GGUF"), u32(3), u64(tensors), u64(keys));
const withValue = (...bytes) => ggufBytes({ metadata: [["k", concat(bytes)]] });
const withTensor = (changes) =>
  ggufBytes({ tensors: [vector("a", 32), { ...vector("b", 8), ...changes }] });

for (
  const [fault, bytes, code, words] of [
    ["version 1", ggufBytes({ version: 1 }), "unsupported", "version 1, expected 2 or 3"],
    ["a big-endian file", ggufBytes({ version: 3 << 24 }), "unsupported", "big-endian"],
    ["an array of arrays", withValue(u32(9), u32(9), u64(1)), "unsupported", "array of arrays"],
    ["an unknown ggml type", withTensor({ typeId: 31 }), "unsupported", "ggml type 31"],
    [
      "an absurd tensor count",
      counts(2n ** 64n - 1n, 0),
      "invalid_file",
      "18446744073709551615 tensors",
    ],
    ["an absurd key count", counts(0, 2 ** 40), "invalid_file", "metadata keys"],
    [
      "an absurd key length",
      concat(counts(0, 1), u64(2 ** 31)),
      "invalid_file",
      "2147483648 bytes",
    ],
    ["an absurd array length", withValue(u32(9), u32(6), u64(2 ** 33)), "invalid_file", "elements"],
    [
      "an absurd token length",
      withValue(u32(9), u32(8), u64(1), u64(2 ** 32)),
      "invalid_file",
      "4294967296 bytes",
    ],
    ["an unknown value type", withValue(u32(13)), "invalid_file", "value type 13"],
    [
      "a cut header",
      withValue(u32(8), sized("hello")).subarray(0, -2),
      "invalid_file",
      "2 are missing",
    ],
    [
      "a repeated key",
      ggufBytes({ metadata: [["k", value.u32(1)], ["k", value.u32(2)]] }),
      "invalid_file",
      '"k" appears twice',
    ],
    ["a repeated tensor", withTensor({ name: "a" }), "invalid_file", '"a" appears twice'],
    ["overlapping tensors", withTensor({ offset: 32 }), "invalid_file", 'overlaps "a"'],
    ["a misaligned tensor", withTensor({ offset: 129 }), "invalid_file", "multiple of 32"],
    [
      "five dimensions",
      withTensor({ dimensions: [1, 1, 1, 1, 8] }),
      "invalid_file",
      "5 dimensions",
    ],
    [
      "a size that overflows",
      withTensor({ dimensions: [2 ** 32, 2 ** 32] }),
      "invalid_file",
      "absurd shape",
    ],
    [
      "rows that end inside a block",
      withTensor({ typeId: 8, dimensions: [8, 4] }),
      "invalid_file",
      "rows of 8 weights, expected a multiple of 32 for q8_0",
    ],
  ]
) {
  Deno.test(`readGguf() refuses ${fault} by name`, async () => {
    await assertRefused(() => read(bytes), code, "m.gguf", words);
  });
}

Deno.test("readGguf() takes under a second for a 16 GiB file, sound or with a wrong length", async () => {
  using folder = folderWith({
    sound: ggufBytes({ tensors: [{ ...vector("w", 8), dimensions: [2 ** 16, 2 ** 15] }] }),
    long: withValue(u32(8), u64(2 ** 32)),
    binary: withValue(u32(8), u64(2 ** 24), Uint8Array.of(0xff)),
    zeros: counts(1000, 1000),
  });
  for (const { name } of Deno.readDirSync(folder.path)) {
    Deno.truncateSync(`${folder.path}/${name}`, 2 ** 34);
  }
  const start = performance.now();
  assertEquals(readGguf(`${folder.path}/sound`).tensors.get("w").bytes, 2 ** 33);
  for (const name of ["long", "binary", "zeros"]) {
    await assertRefused(() => readGguf(`${folder.path}/${name}`), "invalid_file", name);
  }
  assert(performance.now() - start < 1000);
});

function part(index, tensors, { count = 2, total = 3 } = {}) {
  const metadata = [["split.no", value.u32(index)], ["split.count", value.u32(count)], [
    "split.tensors.count",
    value.u32(total),
  ]];
  if (index === 0) metadata.push(["general.name", value.string("m")]);
  return ggufBytes({ metadata, tensors });
}

const [A, B, C] = [vector("a", 8, 1), vector("b", 8, 2), vector("c", 8, 3)];
const [FIRST, SECOND] = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"];

Deno.test("readGguf() gives the unsplit model from any part of a split one", () => {
  using folder = folderWith({ [FIRST]: part(0, [A]), [SECOND]: part(1, [B, C]) });
  for (const name of [FIRST, SECOND]) {
    const { metadata, tensors } = readGguf(`${folder.path}/${name}`);
    assertEquals([...metadata], [["general.name", "m"]]);
    assertEquals([...tensors.values()].map(storedBytes), [A.data, B.data, C.data]);
  }
});

Deno.test("readGguf() names a part that is missing or from another model", async () => {
  for (
    const [second, code, ...words] of [
      [undefined, "not_found", SECOND, "part 2 of 2", "missing"],
      [part(0, [B, C]), "invalid_file", SECOND, "part 1 of 2, expected part 2 of 2"],
      [part(1, [B, C], { count: 3 }), "invalid_file", SECOND, "part 2 of 3"],
      [part(1, [B, C], { total: 9 }), "invalid_file", SECOND, "9 tensors"],
      [part(1, [A, C]), "invalid_file", SECOND, '"a" is also in'],
      [part(1, [B]), "invalid_file", "hold 2 tensors, expected 3"],
    ]
  ) {
    using folder = folderWith({ [FIRST]: part(0, [A]), ...second && { [SECOND]: second } });
    await assertRefused(() => readGguf(`${folder.path}/${FIRST}`), code, ...words);
  }
});

Deno.test("readGguf() does not take a renamed part for a whole model", async () => {
  await assertRefused(() => read(part(0, [A])), "invalid_file", "part 1 of 2", "00001-of-00002");
});

Deno.test("readGguf() takes a merged file, whose split count is 0, as whole", () => {
  assertEquals(read(part(0, [A, B, C], { count: 0 })).tensors.size, 3);
});
