import { assert, assertEquals } from "@std/assert";
import { slotPermutation } from "../../src/models/slot_permutation.ts";
import { expected } from "../formats/byte_model_support.ts";
import { assertRefused, jsonFrom, noPythonPackage } from "../formats/support.ts";
import { testUnless } from "../support/extras.ts";

Deno.test("slotPermutation() gives every permutation that anima recorded", () => {
  const controls = expected.models.flatMap((model) => model.controls ?? [])
    .filter(({ shuffleSeed }) => shuffleSeed !== null)
    .map(({ shuffleSeed, permutation }) => ({ seed: shuffleSeed, permutation }));
  assert(controls.length > 0);
  for (const { seed, permutation } of [...expected.permutations, ...controls]) {
    assertEquals(slotPermutation(seed, permutation.length), permutation, `seed ${seed}`);
  }
});

testUnless(noPythonPackage("numpy"), "slotPermutation() follows NumPy past 624 draws", async () => {
  const script = "import numpy; print(numpy.random.RandomState(2**31).permutation(3000).tolist())";
  assertEquals(slotPermutation(2 ** 31, 3000), await jsonFrom("python3", ["-c", script]));
});

Deno.test("slotPermutation() refuses a seed that is not an unsigned 32-bit integer", async () => {
  for (const seed of [-1, 2 ** 32, 0.5, NaN]) {
    await assertRefused(() => slotPermutation(seed, 4), "invalid_argument", `the seed is ${seed}`);
  }
});
