import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { createHash } from "node:crypto";
import { loadEmbedder, TroodonError } from "../../mod.ts";
import { OpenFile } from "../../src/formats/files.ts";
import {
  isTernlight,
  isWasm,
  readTernlight,
  ternlightInWasm,
} from "../../src/formats/ternlight.ts";
import expected from "../fixtures/ternary-embedder/expected.json" with { type: "json" };
import { concat, utf8 } from "../support/gguf.ts";
import { assertRefused, folderWith } from "./support.ts";

const FOLDER = `${import.meta.dirname}/../fixtures/ternary-embedder`;
const SOUND = Deno.readFileSync(`${FOLDER}/ternary.bin`);

function read(bytes, reader = readTernlight) {
  using folder = folderWith({ model: bytes });
  return reader(`${folder.path}/model`);
}

/** The sound file with one change, and a checksum that holds. */
function edited(edit) {
  const bytes = SOUND.slice();
  edit(new DataView(bytes.buffer));
  bytes.set(createHash("sha256").update(bytes.subarray(0, -32)).digest(), bytes.length - 32);
  return bytes;
}

const refuses = (bytes, ...words) => assertRefused(() => read(bytes), "invalid_file", ...words);
const refusesWasm = (bytes, ...words) =>
  assertRefused(() => read(bytes, ternlightInWasm), "invalid_file", ...words);

function leb(value) {
  const bytes = [];
  for (; value >= 0x40 || value < -0x40; value >>= 7) bytes.push(value & 0x7f | 0x80);
  return Uint8Array.of(...bytes, value & 0x7f);
}
const u8 = (...values) => Uint8Array.from(values);
const sized = (bytes) => [leb(bytes.length), bytes];
const segment = (
  address,
  bytes,
  mode = u8(0),
) => [mode, u8(0x41), leb(address), u8(0x0b), sized(bytes)];
const wasm = (...segments) =>
  concat([
    [utf8("\0asm"), u8(1, 0, 0, 0)],
    [u8(5), sized(u8(1, 0, 40))],
    [u8(11), sized(concat([leb(segments.length), segments]))],
  ]);

/** Segments that leave out each run of four zeros or more, as an optimizer's do. */
function withoutZeros(address, bytes) {
  const runs = Array.from(bytes, (byte) => byte ? "x" : "0").join("").matchAll(/x(0{0,3}x)*/g);
  return Array.from(
    runs,
    ({ 0: run, index }) => segment(address + index, bytes.subarray(index, index + run.length)),
  );
}

Deno.test("readTernlight() gives each golden file's header, and tensors that tile the file", () => {
  for (const model of expected.models) {
    const path = `${FOLDER}/${model.file}`, { config, tensors } = readTernlight(path);
    assertEquals(config, {
      vocabulary: model.vocabSize,
      width: model.dModel,
      layers: model.nLayers,
      heads: model.nHeads,
      inner: model.ffnDim,
      dimensions: model.outputDim,
      maxTokens: 128,
      table: model.embeddingFormat,
    });
    let end = 32;
    for (const { offset, bytes } of tensors.values()) {
      assertEquals(offset, end);
      end += bytes;
    }
    assertEquals(end + 32, Deno.statSync(path).size);
    assertEquals(tensors.has("token_embd.scale"), config.table !== "fp32");
    assertEquals(tensors.get("blk.0.ffn_down.weight").shape, [config.width, config.inner]);
    assertEquals([tensors.has("blk.0.attn_v.bias"), tensors.has("blk.0.ffn_up.bias")], [
      false,
      true,
    ]);
  }
});

Deno.test("a file's first bytes tell a model from a module", async () => {
  const kinds = (path) => {
    using file = OpenFile.open(path);
    return [isTernlight(file), isWasm(file)];
  };
  assertEquals([read(SOUND, kinds), read(wasm(), kinds)], [[true, false], [false, true]]);
  await refuses(utf8("<html>"), "HTML page");
  await refusesWasm(SOUND, "expected a WebAssembly module");
});

Deno.test("readTernlight() names the header field that no model can have", async () => {
  const faults = [
    [4, [2], "version is 2"],
    [6, [4], "table format is 4"],
    [7, [1], "weight format is 1"],
    [8, [0, 0, 0, 0], '"vocabulary" in its header is 0'],
    [8, [255, 255, 255, 255], "are missing"],
    [12, [0, 0], '"width" in its header is 0'],
    [12, [6, 0], '"width" in its header is 6, expected a multiple of 4'],
    [14, [0], '"layers"'],
    [15, [0], '"heads"'],
    [15, [251], "a divisor of the width"],
    [16, [6, 0], '"inner" in its header is 6'],
    [18, [0, 0], '"dimensions"'],
    [20, [0, 0], '"maxTokens"'],
  ];
  for (const [at, bytes, why] of faults) {
    await refuses(edited((view) => new Uint8Array(view.buffer).set(bytes, at)), why);
  }
});

Deno.test("readTernlight() refuses a file that is short, long or altered", async () => {
  await refuses(SOUND.subarray(0, 20), "the header", "12 are missing");
  await refuses(SOUND.subarray(0, -3), "3 are missing");
  await refuses(concat([SOUND, u8(0)]), `its header describes ${SOUND.length}`);
  for (const at of [25, 1000, SOUND.length - 1]) {
    await refuses(SOUND.with(at, SOUND[at] ^ 1), "checksum");
  }
});

Deno.test("readTernlight() refuses a matrix scale that cannot divide", async () => {
  const { offset } = read(SOUND).tensors.get("blk.0.attn_k.scale");
  for (const scale of [0, NaN, Infinity]) {
    const bytes = edited((view) => view.setFloat32(offset, scale, true));
    await refuses(bytes, '"blk.0.attn_k.scale"', `is ${scale}`);
  }
});

Deno.test("ternlightInWasm() joins split data, and passes over decoys", () => {
  const pieces = withoutZeros(2 ** 20, SOUND);
  assert(pieces.length > 1);
  const module = wasm(
    segment(64, utf8("INTERNAL"), u8(2, 0)),
    segment(1024, SOUND.subarray(0, 500)),
    [u8(1), sized(utf8("passive"))],
    ...pieces.toReversed(),
  );
  assert(WebAssembly.validate(module));
  assertEquals(read(module, ternlightInWasm), SOUND);
});

Deno.test("ternlightInWasm() restores a zero that was cut from the end of the checksum", () => {
  let model = SOUND;
  for (let i = 0; model.at(-1) !== 0; i++) model = edited((view) => view.setUint32(24, i));
  assertEquals(read(wasm(...withoutZeros(0, model)), ternlightInWasm), model);
});

Deno.test("ternlightInWasm() says why a module gives no model", async () => {
  const module = wasm(segment(0, SOUND));
  await refusesWasm(wasm(), "no ternlight model");
  await refusesWasm(wasm(segment(0, SOUND.with(999, SOUND[999] ^ 1))), "checksum");
  await refusesWasm(wasm(segment(0, SOUND.subarray(0, 999))), "checksum");
  await refusesWasm(module.subarray(0, -9), "section 11", "9 are missing");
  await refusesWasm(module.with(4, 13), "version 1");
  await refusesWasm(wasm([u8(0, 0x23, 0, 0x0b), sized(SOUND)]), "constant 32-bit address");
  await refusesWasm(wasm(segment(0, SOUND), segment(-9, u8(1))), "its memory takes 4294967288");
});

Deno.test("a model or module with bytes changed or cut is read soundly or refused", async () => {
  const module = wasm(...withoutZeros(1024, SOUND));
  const changes = fc.array(fc.tuple(fc.noBias(fc.nat(63)), fc.nat(255)), { maxLength: 3 });
  await fc.assert(
    fc.property(changes, fc.option(fc.nat(SOUND.length), { freq: 2 }), (changes, length) => {
      const change = (bytes) => changes.forEach(([at, byte]) => bytes[at] = byte) ?? bytes;
      const cut = (bytes) => bytes.subarray(0, length ?? undefined);
      for (
        const attempt of [
          () => {
            const model = cut(edited((view) => change(new Uint8Array(view.buffer))));
            const last = [...read(model).tensors.values()].at(-1);
            assertEquals(last.offset + last.bytes + 32, model.length);
          },
          () => assertEquals(read(cut(change(module.slice())), ternlightInWasm), SOUND),
        ]
      ) {
        try {
          attempt();
        } catch (error) {
          if (!(error instanceof TroodonError)) throw error;
        }
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});

Deno.test("loadEmbedder() runs the model inside a .wasm", async () => {
  using folder = folderWith({ engine: wasm(...withoutZeros(1024, SOUND)) });
  await using inside = await loadEmbedder(`${folder.path}/engine`);
  await using plain = await loadEmbedder(`${FOLDER}/ternary.bin`);
  assertEquals(await inside.embed([[1, 2, 3]]), await plain.embed([[1, 2, 3]]));
});

Deno.test("matrices of zeros, which are skipped, give the bits of their products", async () => {
  const { tensors } = readTernlight(`${FOLDER}/ternary.bin`);
  // Code 3 reads as zero too, but is multiplied.
  async function embedding(names, fill) {
    const model = edited(({ buffer }) => {
      for (const name of names) {
        const { offset, bytes } = tensors.get(`blk.0.attn_${name}`);
        new Uint8Array(buffer, offset, bytes).fill(name.endsWith("bias") ? 0 : fill);
      }
    });
    using folder = folderWith({ "model.bin": model });
    await using embedder = await loadEmbedder(`${folder.path}/model.bin`);
    return await embedder.embed([[1, 2, 3]]);
  }
  const output = ["output.weight"];
  for (
    const names of [["q.weight", "k.weight"], ["v.weight"], output, [...output, "output.bias"]]
  ) {
    assertEquals(await embedding(names, 0), await embedding(names, 0xff), `${names}`);
  }
});
