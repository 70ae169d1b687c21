import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { exp, log } from "../src/numeric.ts";

// The reference is fixed-point arithmetic on big integers, fine enough for the least subnormal.
const PRECISION = 1200n;
const ONE = 1n << PRECISION;

/** A float64 as an exact fixed-point value, and the size of its last place. */
function exactly(x) {
  const [bits] = new BigUint64Array(Float64Array.of(Math.abs(x)).buffer);
  const exponent = bits >> 52n;
  const ulp = ONE << (exponent || 1n) - 1075n;
  const value = (BigInt.asUintN(52, bits) + (exponent ? 1n << 52n : 0n)) * ulp;
  return { value: x < 0 ? -value : value, ulp };
}

function exactExp(x) {
  if (x < 0n) return ONE * ONE / exactExp(-x);
  let sum = 0n;
  for (let term = ONE, n = 1n; term > 0n; n++) {
    sum += term;
    term = (term * x >> PRECISION + 16n) / n;
  }
  for (let i = 0; i < 16; i++) sum = sum * sum >> PRECISION;
  return sum;
}

const evenly = (min, max) =>
  fc.noBias(fc.integer({ min: 0, max: 2 ** 30 })).map((n) => min + (max - min) * n / 2 ** 30);

Deno.test("exp() is within one unit in the last place, subnormal results included", async () => {
  const inputs = fc.oneof(evenly(-745, 709.78), evenly(-2, 2), fc.double({ min: -1, max: 1 }));
  const property = fc.property(inputs.filter(Number.isFinite), (x) => {
    const { value, ulp } = exactly(exp(x));
    const truth = exactExp(exactly(x).value);
    assert(value - ulp < truth && truth < value + ulp);
  });
  await fc.assert(property, {
    seed: 1,
    numRuns: 2000,
    examples: [[709.782712893384], [-745], [-708.5]],
  });
});

Deno.test("log() is within one unit in the last place, subnormal arguments included", async () => {
  const inputs = fc.oneof(evenly(0.5, 3), fc.double({ min: 5e-324, max: 1.7e308, noNaN: true }));
  const property = fc.property(inputs, (x) => {
    const { value, ulp } = exactly(log(x));
    const given = exactly(x).value;
    assert(exactExp(value - ulp) < given && given < exactExp(value + ulp));
  });
  const examples = [[5e-324], [1e-310], [Number.MAX_VALUE], [1 + 2 ** -52], [1 - 2 ** -53]];
  await fc.assert(property, { seed: 1, numRuns: 1000, examples });
});

Deno.test("exp() and log() treat special values as IEEE 754 does", () => {
  const huge = [Infinity, -Infinity, 709.79, -745.2, 1e300, -1e300];
  assertEquals([0, -0, NaN, ...huge].map(exp), [1, 1, NaN, ...huge.map(Math.exp)]);
  assertEquals([1, 0, -0, -1, NaN].map(log), [0, -Infinity, -Infinity, NaN, NaN]);
  assertEquals([Infinity, -Infinity].map(log), [Infinity, NaN]);
});
