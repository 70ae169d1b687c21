import { assertEquals } from "@std/assert";
import { npyBytes } from "../../src/formats/npy.ts";
import { testUnless } from "../support/extras.ts";
import { assertRefused, folderWith, jsonFrom, noPythonPackage } from "./support.ts";

Deno.test("npyBytes() writes a version 1 header, padded to 64 bytes, then only the view", () => {
  const bytes = npyBytes(Float32Array.of(9, 1, 2, 9).subarray(1, 3), [2]);
  const header = "\x93NUMPY\x01\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
  assertEquals(String.fromCharCode(...bytes.subarray(0, 128)), `${header.padEnd(127)}\n`);
  assertEquals(new Float32Array(bytes.buffer, 128), Float32Array.of(1, 2));
});

Deno.test("npyBytes() refuses a shape that does not hold the values", async () => {
  for (const shape of [[], [5], [-2, -3], [1.5, 4]]) {
    await assertRefused(() => npyBytes(new Float32Array(6), shape), "invalid_argument", "6 values");
  }
});

testUnless(
  noPythonPackage("numpy"),
  "NumPy loads what npyBytes() writes, in any rank",
  async () => {
    const shapes = [[], [0], [5], [2, 3], [3, 0], [2, 1, 4], Array(30).fill(1)];
    const cases = shapes.flatMap((shape) =>
      [Float32Array, Float64Array].map((Type) => {
        const length = shape.reduce((a, b) => a * b, 1);
        return { shape, values: Type.from({ length }, (_, i) => (i - 2) / 3) };
      })
    );
    using folder = folderWith({ ...cases.map(({ values, shape }) => npyBytes(values, shape)) });
    const script = `import json, numpy
arrays = [numpy.load(str(i)) for i in range(${cases.length})]
print(json.dumps([[a.dtype.name, a.shape, a.ravel().tolist()] for a in arrays]))`;
    assertEquals(
      await jsonFrom("python3", ["-c", script], { cwd: folder.path }),
      cases.map((
        { shape, values },
      ) => [`float${8 * values.BYTES_PER_ELEMENT}`, shape, [...values]]),
    );
  },
);
