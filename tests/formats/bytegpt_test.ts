import { assertEquals } from "@std/assert";
import { isByteGpt, readByteGpt } from "../../src/formats/bytegpt.ts";
import { OpenFile } from "../../src/formats/files.ts";
import { concat, u32, utf8 } from "../support/gguf.ts";
import { edited, f32, readBytes, shapesOf, testReader } from "./byte_model_support.ts";
import { assertRefused } from "./support.ts";

testReader({
  kind: "bytegpt",
  read: readByteGpt,
  richest: "bytegpt-bgb.bin",
  dimensions: ({ vocabulary: V, width: d, layers, heads, block }) => ({
    V,
    d,
    layers,
    heads,
    block,
  }),
});

const floats = (count) => new Uint8Array(4 * count);
const layer = floats(12 * 2 * 2 + 13 * 2);
/** Seven ids, a width of 2, one layer, one head and five positions. */
const plain = [[7, 2, 1, 1, 5].map(u32), floats(7 * 2 + 5 * 2), layer, floats(2 + 2 + 7 * 2)];
const trailer = (
  ...gates
) => [utf8("BGB\x01"), u32(gates.length), gates.map((g) => [layer, f32(g)])];
const read = (...parts) => readBytes(readByteGpt, concat(parts));

Deno.test("readByteGpt() gives the tensors GPT-2's names, back to back in the file's order", () => {
  const model = read(plain);
  assertEquals(Object.entries(shapesOf(model)), [
    ["token_embd.weight", [7, 2]],
    ["position_embd.weight", [5, 2]],
    ["blk.0.attn_norm.weight", [2]],
    ["blk.0.attn_norm.bias", [2]],
    ["blk.0.attn_qkv.weight", [6, 2]],
    ["blk.0.attn_qkv.bias", [6]],
    ["blk.0.attn_output.weight", [2, 2]],
    ["blk.0.attn_output.bias", [2]],
    ["blk.0.ffn_norm.weight", [2]],
    ["blk.0.ffn_norm.bias", [2]],
    ["blk.0.ffn_up.weight", [8, 2]],
    ["blk.0.ffn_up.bias", [8]],
    ["blk.0.ffn_down.weight", [2, 8]],
    ["blk.0.ffn_down.bias", [2]],
    ["output_norm.weight", [2]],
    ["output_norm.bias", [2]],
    ["output.weight", [7, 2]],
  ]);
  let end = 20;
  for (const { offset, bytes } of model.tensors.values()) {
    assertEquals(offset, end);
    end += bytes;
  }
});

Deno.test("BGB layers continue the numbering, and their gates are as stored", () => {
  const { config, tensors } = read(plain, trailer(-0.5, 3));
  assertEquals([config.layers, config.gates], [1, [-0.5, 3]]);
  const first = concat(plain).length + 8;
  const offsets = [1, 2].map((n) => tensors.get(`blk.${n}.attn_norm.weight`).offset);
  assertEquals(offsets, [first, first + layer.length + 4]);
});

Deno.test("readByteGpt() refuses a BGB that is repeated, barely begun or absurd", async () => {
  const faults = [
    [[trailer(1), trailer(1)], 'followed by "BGB\\u0001"'],
    [[utf8("BGB\x01"), Uint8Array.of(1)], "BGB's layer count"],
    [[utf8("BGB\x01"), u32(2 ** 32 - 1)], "is 4294967295, expected 0 to 1024"],
    [trailer(NaN), "is NaN, expected a finite number"],
  ];
  for (const [tail, why] of faults) {
    await assertRefused(() => read(plain, tail), "invalid_file", why);
  }
});

Deno.test("readByteGpt() refuses a small file whose header claims the largest sizes", async () => {
  const header = [2 ** 20, 2 ** 16, 1024, 1024, 2 ** 20].map(u32);
  const append = edited({ file: "bytegpt-odd.bin" });
  await assertRefused(() => read(header, append), "invalid_file", `ends at byte ${2 ** 38 + 20}`);
});

Deno.test("isByteGpt() accepts each size from 1 up to its limit and no other", () => {
  const accepts = (sizes) =>
    readBytes((path) => {
      using file = OpenFile.open(path);
      return isByteGpt(file);
    }, concat(sizes.map(u32)));
  [2 ** 20, 2 ** 16, 1024, 1024, 2 ** 20].forEach((limit, i) => {
    const header = [1, 1024, 1, 1, 1];
    const verdicts = [0, 1, limit, limit + 1].map((size) => accepts(header.with(i, size)));
    assertEquals(verdicts, [false, true, true, false], `field ${i}`);
  });
  assertEquals(accepts([1, 1025, 1, 1025, 1]), false);
});
