import { assertEquals } from "@std/assert";
import { SeededGenerator } from "../../src/sampling/generator.ts";
import recorded from "../fixtures/sampler/expected.json" with { type: "json" };

Deno.test("the generator steps through the recorded states, for seeds that wrap too", () => {
  for (const { seed, states } of recorded.rng) {
    const generator = new SeededGenerator(seed);
    assertEquals(states.map(() => generator.next() * 2 ** 32), states, `seed ${seed}`);
  }
});

Deno.test("a seed near 2^53 is reduced modulo 2^32 without rounding", () => {
  const first = (seed) => new SeededGenerator(seed).next();
  assertEquals(first(Number.MAX_SAFE_INTEGER), first(2 ** 32 - 1));
});
