import { assertEquals } from "@std/assert";
import { BLOCK_FORMATS } from "../../src/formats/block_formats.ts";
import { listFolder } from "../../src/formats/files.ts";
import { readGguf } from "../../src/formats/gguf.ts";
import { writeGguf } from "../../src/formats/gguf_writer.ts";
import { temporaryFolder, testUnless } from "../support/extras.ts";
import { ggufBytes, storedBytes, value, vector } from "../support/gguf.ts";
import { assertRefused, folderWith, jsonFrom, noPythonPackage } from "./support.ts";

const EVERY_TYPE = [
  ["u8", Uint8Array.of(255, 0)],
  ["i8", Int8Array.of(-128, 1)],
  ["u16", Uint16Array.of(65535, 2)],
  ["i16", Int16Array.of(-32768, 3)],
  ["u32", Uint32Array.of(2 ** 32 - 1, 4)],
  ["i32", Int32Array.of(-5, 5)],
  ["u64", BigUint64Array.of(2n ** 64n - 1n, 6n)],
  ["i64", BigInt64Array.of(-7n, 7n)],
  ["f32", Float32Array.of(0.5, 8)],
  ["f64", Float64Array.of(0.1, 9)],
  ["bool", [true, false]],
  ["string", ["\ufeff🦙", ""]],
].flatMap((
  [type, value],
) => [[`one.${type}`, { type, value: value[0] }], [`many.${type}`, { type, value }]]);

const tensor = (changes) => ({
  name: "w",
  type: "f32",
  shape: [2],
  data: () => [new Uint8Array(8)],
  ...changes,
});

Deno.test("writeGguf() keeps the type and value of every kind of metadata", async () => {
  using folder = temporaryFolder();
  await writeGguf(`${folder.path}/m`, EVERY_TYPE, []);
  assertEquals([...readGguf(`${folder.path}/m`).typedMetadata], EVERY_TYPE);
});

Deno.test("writeGguf() copies a file byte for byte, broken UTF-8 and alignment included", async () => {
  const tokens = ["é", Uint8Array.of(0x61, 0xc3), "x".repeat(200_000)];
  const metadata = [["general.alignment", value.u32(64)], ["tokens", value.strings(tokens)], [
    "none",
    value.strings([]),
  ]];
  const original = ggufBytes({
    metadata,
    tensors: [vector("a", 3, 1), vector("b", 20, 2)],
    alignment: 64,
  });
  using folder = folderWith({ original });
  const { typedMetadata, tensors } = readGguf(`${folder.path}/original`);
  const copies = [...tensors.values()].map((stored) => ({
    ...stored,
    async *data() {
      yield* [storedBytes(stored).subarray(0, 5), storedBytes(stored).subarray(5)];
    },
  }));
  await writeGguf(`${folder.path}/copy`, typedMetadata, copies);
  assertEquals(Deno.readFileSync(`${folder.path}/copy`), original);
});

Deno.test("writeGguf() leaves the old file and nothing else when it fails", async () => {
  using folder = folderWith({ m: "old" });
  const write = (...rest) => () => writeGguf(`${folder.path}/m`, ...rest);
  for (
    const [call, words] of [
      [write([], [tensor({ shape: [3] })]), "gave 8 bytes, expected 12"],
      [write([], [tensor({ shape: [1] })]), "gave 8 bytes, expected 4"],
      [write([], [tensor({ type: "q8_0" })]), "multiple of 32"],
      [write([], [tensor({ type: "bool" })]), "type bool"],
      [write([], [tensor(), tensor()]), "twice"],
      [write([["k", { type: "u8", value: 256 }]], []), "256"],
      [write([], [], { alignment: 24 }), "power of two"],
    ]
  ) await assertRefused(call, "invalid_argument", words);

  const controller = new AbortController();
  const data = () => (controller.abort(), [new Uint8Array(8)]);
  const aborted = write([], [tensor({ data })], { signal: controller.signal });
  assertEquals(await aborted().catch((error) => error.code), "aborted");
  assertEquals(listFolder(folder.path), ["m"]);
  assertEquals(Deno.readTextFileSync(`${folder.path}/m`), "old");
});

const DESCRIBE = `
import gguf, json, sys
file = gguf.GGUFReader(sys.argv[1])
text = lambda v: list(map(text, v)) if isinstance(v, list) else str(v).lower().removesuffix(".0")
print(json.dumps({
  "values": {key: text(field.contents()) for key, field in file.fields.items()},
  "tensors": [[t.name, t.shape.tolist(), list(t.data.tobytes())] for t in file.tensors],
  "formats": {t.name.lower(): [t.value, *size] for t, size in gguf.GGML_QUANT_SIZES.items()},
}))`;

testUnless(
  noPythonPackage("gguf"),
  "Python's gguf reads our files and has our block sizes",
  async () => {
    using folder = temporaryFolder();
    const blocks = Uint8Array.from({ length: 3 * 34 }, (_, i) => i);
    const tensors = [tensor(), { name: "q", type: "q8_0", shape: [3, 32], data: () => [blocks] }];
    await writeGguf(`${folder.path}/m`, EVERY_TYPE, tensors, { alignment: 128 });
    const seen = await jsonFrom("python3", ["-c", DESCRIBE, `${folder.path}/m`]);

    for (const [key, { value }] of EVERY_TYPE) {
      assertEquals(
        seen.values[key],
        typeof value === "object" ? Array.from(value, String) : `${value}`,
      );
    }
    assertEquals(seen.tensors, [["w", [2], Array(8).fill(0)], ["q", [32, 3], [...blocks]]]);
    for (const [name, { id, weights, bytes }] of Object.entries(BLOCK_FORMATS)) {
      // Python's q8_1 has float32 scales, where ggml's has float16.
      if (name in seen.formats && name !== "q8_1") {
        assertEquals(
          [id, weights, bytes],
          seen.formats[name],
        );
      }
    }
  },
);
