// The reference files of both byte-model formats, and the tests that hold for both.
import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { TroodonError } from "../../src/errors.ts";
import { isByteGpt } from "../../src/formats/bytegpt.ts";
import { isClm } from "../../src/formats/clm.ts";
import { OpenFile } from "../../src/formats/files.ts";
import { checkLayout, endOf, weightCount } from "../../src/formats/tensor_layout.ts";
import { concat } from "../support/gguf.ts";
import { assertRefused, folderWith } from "./support.ts";

export const fixture = (name) => `${import.meta.dirname}/../fixtures/byte-models/${name}`;
export const expected = JSON.parse(Deno.readTextFileSync(fixture("expected.json")));
export const f32 = (value) => new Uint8Array(Float32Array.of(value).buffer);

/** A reference file's bytes, cut short, overwritten and added to. */
export function edited({ file, keep, patch, append = [] }) {
  const bytes = Deno.readFileSync(fixture(file)).slice(0, keep);
  if (patch) bytes.set(patch.bytes, patch.at);
  return concat(bytes, Uint8Array.from(append));
}

/** Calls `read` on a file of these bytes. */
export function readBytes(read, bytes, options) {
  using folder = folderWith({ model: bytes });
  return read(`${folder.path}/model`, options);
}

export function shapesOf({ tensors }) {
  return Object.fromEntries(Array.from(tensors, ([name, { shape }]) => [name, shape]));
}

function kindOf(path) {
  using file = OpenFile.open(path);
  return isClm(file) ? "clm" : isByteGpt(file) ? "bytegpt" : "unknown";
}

/** Asserts that the tensors are of their shapes' sizes, inside the file and apart. */
function assertSound({ path, tensors }) {
  using file = OpenFile.open(path);
  for (const { name, type, shape, bytes } of checkLayout(file, tensors.values())) {
    const count = weightCount(shape);
    assertEquals(bytes, type === "f32" ? 4 * count : Math.ceil(count / 2) + 4 * shape[0], name);
  }
}

/** The offsets of the bytes that are in no tensor: headers, tags, counts and settings. */
function fieldOffsets({ path, tensors }) {
  const inTensor = new Uint8Array(Deno.statSync(path).size);
  for (const tensor of tensors.values()) inTensor.fill(1, tensor.offset, endOf(tensor));
  return [...inTensor.keys()].filter((at) => !inTensor[at]);
}

/** `dimensions` gives a config as expected.json spells it, and `richest` has every trailer. */
export function testReader({ kind, read, dimensions, richest }) {
  const name = `${read.name}()`, models = expected.models.filter((model) => model.kind === kind);

  for (const { file, config, trailers } of models) {
    Deno.test(`${name} finds anima's dimensions and trailers in ${file}`, () => {
      const model = read(fixture(file));
      assertEquals([kindOf(model.path), model.format], [kind, kind]);
      assertEquals([dimensions(model.config), model.config.trailers], [config, trailers]);
      assertSound(model);
    });
  }

  for (const edit of expected.editedFiles.filter(({ file }) => file.startsWith(kind))) {
    Deno.test(`${name} ${edit.expect}s the edited file "${edit.name}"`, async () => {
      const bytes = edited(edit);
      // anima calls a CLM file unknown if it cannot reach CLMX; Troodon says what is wrong with it.
      const hasMagic = String.fromCharCode(...bytes.subarray(0, 4)) === "CLM\x01";
      assertEquals(readBytes(kindOf, bytes), hasMagic ? "clm" : edit.kind);
      if (edit.expect === "refuse") {
        await assertRefused(() => readBytes(read, bytes), "invalid_file");
      } else {
        const { config } = models.find(({ file }) => file === edit.file);
        assertEquals(dimensions(readBytes(read, bytes).config), config);
      }
    });
  }

  Deno.test(`${name} names an unknown tag and its offset, unless told to ignore it`, async () => {
    const whole = read(fixture(richest)), { size } = Deno.statSync(whole.path);
    const tails = { '"MBND"': [77, 66, 78, 68, 0], '"CL"': [67, 76], '"\\u0000\\u009b"': [0, 155] };
    for (const [tag, append] of Object.entries(tails)) {
      const bytes = edited({ file: richest, append });
      const words = [`byte ${size} `, tag, "ignoreTrailingBytes"];
      await assertRefused(() => readBytes(read, bytes), "invalid_file", ...words);
      assertEquals(readBytes(read, bytes, { ignoreTrailingBytes: true }).config, whole.config);
    }
  });

  Deno.test(`${name} refuses a cut in any tensor, even when ignoring trailing bytes`, async () => {
    for (const tensor of read(fixture(richest)).tensors.values()) {
      const keep = endOf(tensor) - 1, bytes = edited({ file: richest, keep });
      await assertRefused(
        () => readBytes(read, bytes, { ignoreTrailingBytes: true }),
        "invalid_file",
        `at byte ${tensor.offset} ends at byte ${keep + 1} but the file has ${keep} bytes`,
      );
    }
  });

  Deno.test(`${name} reads no byte of any tensor`, () => {
    const fields = new Set(fieldOffsets(read(fixture(richest)))), seen = new Set();
    const original = OpenFile.prototype.read;
    OpenFile.prototype.read = function (offset, length) {
      const bytes = original.call(this, offset, length);
      for (const i of bytes.keys()) seen.add(offset + i);
      return bytes;
    };
    try {
      read(fixture(richest));
    } finally {
      OpenFile.prototype.read = original;
    }
    assert(seen.size > 0);
    assertEquals([...seen.difference(fields)], []);
  });

  Deno.test(`${name} says what a file of another kind is`, async () => {
    const page = new TextEncoder().encode("<!doctype html><title>Not found</title>");
    await assertRefused(() => readBytes(read, page), "invalid_file", "HTML page");
  });

  Deno.test(`${name} gives sound tensors or a clear error, whatever fields are damaged`, async () => {
    const whole = edited({ file: richest }), outcomes = new Set();
    const offset = fc.constantFrom(...fieldOffsets(read(fixture(richest))));
    const byte = fc.oneof(fc.constantFrom(0, 1, 255), fc.nat(255));
    const damage = fc.array(fc.tuple(offset, byte), { minLength: 1, maxLength: 4 });
    using folder = folderWith({});
    const path = `${folder.path}/model`;
    const property = fc.property(
      damage,
      fc.option(offset, { freq: 2 }),
      fc.boolean(),
      (changes, keep, ignoreTrailingBytes) => {
        const bytes = whole.slice(0, keep ?? undefined);
        for (const [at, value] of changes) bytes[at] = value;
        Deno.writeFileSync(path, bytes);
        let model;
        try {
          model = read(path, { ignoreTrailingBytes });
        } catch (error) {
          assert(
            error instanceof TroodonError && /^Cannot read [ -~]+$/.test(error.message),
            error,
          );
          return void outcomes.add(error.code);
        }
        assertSound(model);
        outcomes.add(model.format);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 1000 });
    assertEquals(outcomes, new Set([kind, "invalid_file"]));
  });
}
