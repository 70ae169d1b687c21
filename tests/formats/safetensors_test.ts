import { assertEquals } from "@std/assert";
import { readSafetensors } from "../../src/formats/safetensors.ts";
import { concat, storedBytes, u64, utf8 } from "../support/gguf.ts";
import { rawSafetensors, safetensorsBytes } from "../support/safetensors.ts";
import { assertRefused, folderWith } from "./support.ts";

Deno.test("readSafetensors() finds tensors of every width, scalars and empty ones", () => {
  const tensors = {
    matrix: { dtype: "BF16", shape: [2, 3], data: Uint16Array.of(1, 2, 3, 4, 5, 6) },
    empty: { dtype: "F32", shape: [0, 4], data: new Float32Array(0) },
    mask: { dtype: "BOOL", shape: [3], data: Uint8Array.of(1, 0, 1) },
    scalar: { dtype: "I64", shape: [], data: BigInt64Array.of(-2n) },
    small: { dtype: "F8_E4M3", shape: [1], data: Uint8Array.of(9) },
  };
  using folder = folderWith({ m: safetensorsBytes(tensors) });
  const stored = readSafetensors(`${folder.path}/m`);
  assertEquals([...stored.keys()], Object.keys(tensors));
  for (const [name, { dtype, shape, data }] of Object.entries(tensors)) {
    assertEquals([stored.get(name).type, stored.get(name).shape], [dtype.toLowerCase(), shape]);
    assertEquals(storedBytes(stored.get(name)), new Uint8Array(data.buffer));
  }
});

Deno.test("readSafetensors() takes a padded header whose length looks like a pickle's start", () => {
  using folder = folderWith({ m: rawSafetensors("{}".padEnd(0x0280)) });
  assertEquals(readSafetensors(`${folder.path}/m`).size, 0);
});

const entry = (start, changes) => ({
  dtype: "F32",
  shape: [2],
  data_offsets: [start, start + 8],
  ...changes,
});
const file = (header, size = 8) => rawSafetensors(header, new Uint8Array(size));

for (
  const [fault, bytes, words] of [
    ["an absurd header length", concat(u64(2 ** 60), utf8("{}")), "1152921504606846976 bytes"],
    ["a cut header", file({ a: entry(0) }).subarray(0, 20), "the header ends at byte"],
    ["cut weights", file({ a: entry(0) }, 5), "3 are missing"],
    ["broken JSON", file('{"a":}'), "not valid JSON"],
    [
      "a header length that reaches into the weights",
      concat(u64(40), utf8("{}"), new Uint8Array(50)),
      "not valid JSON",
    ],
    ["an entry that is not an object", file({ a: null }), '"a" lacks'],
    ["a negative size", file({ a: entry(0, { shape: [-1, -2] }) }), '"a" lacks'],
    ["an unknown type", file({ a: entry(0, { dtype: "Q4" }) }), 'unknown type "Q4"'],
    ["a shape that does not fit", file({ a: entry(0, { shape: [3] }) }), "8 bytes, expected 12"],
    ["overlapping tensors", file({ a: entry(0), b: entry(4) }, 12), 'overlaps "a"'],
    [
      "a repeated name",
      file(`{"a":${JSON.stringify(entry(0))},"a":${JSON.stringify(entry(8))}}`, 16),
      "named twice",
    ],
  ]
) {
  Deno.test(`readSafetensors() refuses ${fault} by name`, async () => {
    using folder = folderWith({ "m.safetensors": bytes });
    const call = () => readSafetensors(`${folder.path}/m.safetensors`);
    await assertRefused(call, "invalid_file", "m.safetensors", words);
  });
}
