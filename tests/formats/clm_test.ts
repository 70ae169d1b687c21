import { assertEquals } from "@std/assert";
import { readClm } from "../../src/formats/clm.ts";
import { concat, u32, utf8 } from "../support/gguf.ts";
import { f32, readBytes, shapesOf, testReader } from "./byte_model_support.ts";
import { assertRefused } from "./support.ts";

testReader({
  kind: "clm",
  read: readClm,
  richest: "clm-all.clm",
  dimensions: ({ width: d, taps: K, vocabulary: V, experts: E, layers: L }) => (
    { d, K, V, E, L, blocks: L + E + 3 }
  ),
});

// The parts of a file with seven ids, a width of 3, five taps, two trunk layers and one expert.
const u8 = (value) => Uint8Array.of(value);
const floats = (count) => new Uint8Array(4 * count);
const vector = (count) => [u32(count), floats(count)];
const block = (r, c) => [u32(r), u32(c), new Uint8Array(Math.ceil(r * c / 2)), floats(r)];
const SHAPES = [[3, 15], [3, 15], [3, 15], [3, 15], [1, 3], [7, 3]];
const LENGTHS = [21, 3, 3, 3, 3, 1, 7, 3, 3, 3, 3, 3, 3];
const blocks = (
  shapes = SHAPES,
) => [utf8("CLM\x01"), u8(shapes.length), shapes.map((s) => block(...s))];
const clmx = (lengths = LENGTHS) => [utf8("CLMX"), u8(lengths.length), lengths.map(vector)];
const plain = [blocks(), clmx()];
const narrow = [blocks(SHAPES.with(5, [7, 2])), clmx()];

function clmb({ mode = 1, k = 3, b = block(k, 3), bias = k } = {}) {
  return [utf8("CLMB"), u8(mode), block(k, 3), b, vector(k), vector(bias)];
}
function slw({ sizes = [4, 2, 3], gamma = 0.25 } = {}) {
  return [utf8("SLW\x01"), sizes.map(u32), floats(8 + 2 * 8 + 2 * 12 + 4), f32(gamma)];
}
function clml({ type = 2, rank = 5, tau = 8 } = {}) {
  return [utf8("CLML"), u8(type), u32(rank), f32(tau), floats(rank * (3 + 1 + 7) + 7)];
}

const read = (...parts) => readBytes(readClm, concat(parts));
const refuses = (parts, ...words) => assertRefused(() => read(parts), "invalid_file", ...words);

Deno.test("readClm() names and shapes every tensor in the order that the file has them", () => {
  const model = read(narrow, clmb({ k: 2 }), slw(), clml()), shapes = shapesOf(model);
  const stored = [...model.tensors.values()].sort((a, b) => a.offset - b.offset);
  const listed = (type) =>
    stored.filter((tensor) => tensor.type === type).map(({ name }) => `${name}=${shapes[name]}`);
  const words = (text) => text.trim().split(/\s+/);
  assertEquals(
    listed("int4_rows"),
    words(`
    stem.weight=3,15 trunk.0.weight=3,15 trunk.1.weight=3,15 expert.0.weight=3,15
    router.weight=1,3 output.weight=7,2 bind_a.weight=2,3 bind_b.weight=2,3`),
  );
  assertEquals(
    listed("f32"),
    words(`
    token_embd.weight=7,3 stem.bias=3 trunk.0.bias=3 trunk.1.bias=3 expert.0.bias=3 router.bias=1
    output.bias=7 trunk_norm.0.weight=3 trunk_norm.1.weight=3 trunk_norm.0.bias=3
    trunk_norm.1.bias=3 output_norm.weight=3 output_norm.bias=3 bind_a.bias=2 bind_b.bias=2
    slots.keys.weight=4,2 slots.write.weight=2,3 slots.write.bias=2 slots.query.weight=2,3
    slots.query.bias=2 slots.value.weight=3,3 slots.value.bias=3 slots.output.weight=3,3
    slots.output.bias=3 slots.gate.weight=1,3 slots.gate.bias=1
    lane.up.weight=3,5 lane.up.bias=5 lane.down.weight=5,7 lane.gate.weight=1,6 lane.gate.bias=1`),
  );
  assertEquals([stored[0].offset, stored[0].bytes], [13, 23 + 3 * 4]);
});

Deno.test("readClm() gives the trailers' settings as stored", () => {
  const { bind, slots, lane } = read(narrow, clmb({ k: 2 }), slw(), clml()).config;
  assertEquals(bind, { mode: "product", width: 2 });
  assertEquals(slots, { count: 4, keyWidth: 2, gamma: 0.25 });
  assertEquals(lane, { on: true, rank: 5, tau: 8 });
  assertEquals(read(plain, clmb({ mode: 2 })).config.bind.mode, "sum");
  const off = read(plain, clml({ type: 0, rank: 0, tau: -1 })).config;
  assertEquals([off.lane.on, off.trailers], [false, ["CLML"]]);
});

Deno.test("readClm() takes any choice of trailers in order, and names one out of place", async () => {
  const trailers = Object.entries({ CLMB: clmb(), SLW: slw(), CLML: clml() });
  for (let choice = 0; choice < 8; choice++) {
    const chosen = trailers.filter((_, i) => choice >> i & 1);
    const sound = [plain, chosen.map(([, bytes]) => bytes)];
    assertEquals(read(sound).config.trailers, chosen.map(([name]) => name));
    for (const [name, bytes] of trailers.filter((_, i) => choice >> i)) {
      await refuses([sound, bytes], `byte ${concat(sound).length} `, `followed by "${name}`);
    }
  }
});

Deno.test("readClm() reads a model with no trunk layers", () => {
  const { config } = read(blocks(SHAPES.slice(2)), clmx([21, 3, 3, 1, 7, 3, 3]));
  assertEquals([config.layers, config.experts], [0, 1]);
});

Deno.test("readClm() says that a file with blocks alone is from an older anima", async () => {
  const end = concat(blocks()).length;
  await refuses(blocks(), `byte ${end}, before the CLMX`, "older versions of anima");
  await refuses([blocks(), clmb()], `byte ${end} is "CLMB", expected "CLMX"`);
});

Deno.test("readClm() refuses each block whose shape does not fit the others", async () => {
  const faults = [
    [0, [3, 14], '"stem.weight" at byte 5 has the shape [3, 14], expected a multiple of 3'],
    [2, [3, 12], '"trunk.1.weight" at byte 91 has the shape [3, 12], expected [3, 15]'],
    [3, [4, 15], '"expert.0.weight"'],
    [4, [1, 4], '"router.weight"'],
    [4, [4, 3], "expected at most 3 rows"],
    [4, [0, 3], "row count of block 4"],
    [5, [7, 0], "column count of block 5"],
    [5, [7, 2], "expected 3 columns, or a CLMB trailer"],
  ];
  for (const [i, shape, why] of faults) await refuses([blocks(SHAPES.with(i, shape)), clmx()], why);
  await refuses([blocks(SHAPES.slice(3)), clmx()], "block count at byte 4 is 3");
  await refuses([narrow, clmb()], '"output.weight"', "expected [7, 3]");
  await refuses([plain, clmb({ b: block(2, 3) })], '"bind_b.weight"', "expected [3, 3]");
});

Deno.test("readClm() refuses each vector of the wrong length", async () => {
  for (const [i, length] of LENGTHS.entries()) {
    await refuses(
      [blocks(), clmx(LENGTHS.with(i, length + 1))],
      `is ${length + 1}, expected ${length};`,
    );
  }
  await refuses([plain, clmb({ bias: 4 })], 'length of tensor "bind_b.bias"');
});

Deno.test("readClm() refuses a trailer's setting that no model can have", async () => {
  const at = concat(plain).length + 4;
  const faults = [
    [clmb({ mode: 0 }), `CLMB's mode at byte ${at} is 0, expected 1 to 2`],
    [clmb({ mode: 3 }), `CLMB's mode at byte ${at} is 3`],
    [slw({ sizes: [0, 2, 3] }), "SLW's slot count"],
    [slw({ sizes: [4, 0, 3] }), "SLW's key width"],
    [slw({ sizes: [4, 2, 4] }), `SLW's value width at byte ${at + 8} is 4, expected 3`],
    [slw({ gamma: Infinity }), "SLW's gamma"],
    [clml({ rank: 0 }), "CLML's rank"],
    [clml({ tau: -1 }), "CLML's tau"],
    [clml({ tau: NaN }), "CLML's tau"],
  ];
  for (const [trailer, why] of faults) await refuses([plain, trailer], why);
});

Deno.test("readClm() refuses sizes too large to count exactly", async () => {
  const most = 2 ** 32 - 1;
  await refuses([utf8("CLM\x01"), u8(6), u32(most), u32(most)], "block 0", "absurd size");
  await refuses([plain, slw({ sizes: [most, most, 3] })], "slots.keys.weight", "absurd size");
});
