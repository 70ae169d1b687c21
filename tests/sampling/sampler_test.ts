import { assert, assertAlmostEquals, assertEquals, assertThrows } from "@std/assert";
import * as fc from "fast-check";
import { TroodonError } from "../../src/errors.ts";
import { Distribution } from "../../src/sampling/distribution.ts";
import { SeededGenerator } from "../../src/sampling/generator.ts";
import { resolveSampling } from "../../src/sampling/options.ts";
import { Sampler } from "../../src/sampling/sampler.ts";
import recorded from "../fixtures/sampler/expected.json" with { type: "json" };
import { kept, naiveChoices, ranked, totalWeight } from "./oracle.ts";
import { plainReductions } from "./reductions.ts";

const MODES = [{ temperature: 0 }, {}, { topK: 3 }, { topK: 600 }, { topP: 0.9 }, { minP: 0.1 }];

const settle = (options, logits) => resolveSampling(options, { seed: 1 }, logits.length);

function choices(logits, options, steps, prompt = []) {
  const sampler = new Sampler(settle(options, logits), plainReductions, prompt);
  return Array.from({ length: steps }, () => sampler.next(Float32Array.from(logits)).id);
}

const SHAPES = {
  peaked: (u) => -3 * Math.log(u),
  flat: (u) => u - 0.5,
  tied: (u) => Math.round(4 * u - 2),
  equal: () => 7,
  banned: (u, id) => id % 700 > 300 || id % 3 === 1 ? -Infinity : 5 * u,
  outliers: (u, id) => id % 500 === 1 ? -1e30 * u ** 20 : u,
};

function shaped(shape, length, seed) {
  const generator = new SeededGenerator(seed);
  return Float32Array.from({ length }, (_, id) => SHAPES[shape](generator.next(), id));
}

const anyLogits = fc.tuple(
  fc.constantFrom(...Object.keys(SHAPES)),
  fc.oneof(fc.constantFrom(1, 2, 255, 256, 257, 512), fc.integer({ min: 300, max: 4000 })),
  fc.integer(),
);

// No top-p here is a simple fraction, where rounding would decide between equal logits.
const FILTERS = {
  temperature: fc.constantFrom(1e-30, 0.1, 0.7, 1, 2.5),
  topK: fc.constantFrom(1, 2, 7, 40, 256, 257, 1500, 10_000),
  topP: fc.constantFrom(0, 0.31831, 0.90017, 0.99013),
  minP: fc.constantFrom(1e-4, 0.05, 0.6, 1),
};

Deno.test("the sorted draw and the greedy choice give the recorded bytes", () => {
  for (const { name, logits, argmax, draws } of recorded.sampler) {
    assertEquals(choices(logits, { temperature: 0 }, 1), [argmax], name);
    for (const { ids, ...options } of draws) {
      const settings = { ...settle(options, logits), sortedDraw: true };
      const sampler = new Sampler(settings, plainReductions, []);
      assertEquals(ids.map(() => sampler.next(Float32Array.from(logits)).id), ids, name);
    }
  }
});

Deno.test("the filters keep the tokens that sorting everything would keep", async () => {
  const property = fc.property(
    anyLogits,
    fc.record(FILTERS, { requiredKeys: [] }),
    (recipe, options) => {
      const logits = shaped(...recipe);
      const settings = settle(options, logits);
      const ids = new Distribution(logits, settings.temperature, plainReductions)
        .filtered(settings.topK, settings.topP, settings.minP);
      assertEquals(ids.sort(), Int32Array.from(kept(logits, settings), ({ id }) => id).sort());
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 1500 });
});

Deno.test("any mix of options chooses the tokens that a naive sampler would", async () => {
  const anyOptions = fc.record({
    ...FILTERS,
    temperature: fc.constantFrom(0, 1e-30, 0.3, 1, 2.5),
    seed: fc.integer(),
    repetitionPenalty: fc.constantFrom(0.5, 1.3),
    presencePenalty: fc.constantFrom(-2, 0.7),
    frequencyPenalty: fc.constantFrom(-1.5, 0.4),
    logitBias: fc.constantFrom({ 0: 6 }, { 0: -3 }),
  }, { requiredKeys: [] });
  const property = fc.property(anyLogits, anyOptions, (recipe, options) => {
    const logits = shaped(...recipe);
    const prompt = [0, logits.length >> 1, 0, ranked(logits, 1)[0].id];
    const expected = naiveChoices(logits, settle(options, logits), prompt, 5);
    assertEquals(choices(logits, options, 5, prompt), expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 600 });
});

Deno.test("a flat vocabulary of 128,256 is sampled as if it had been sorted", () => {
  const logits = shaped("flat", 128_256, 5);
  const wide = [{ topP: 0.99 }, { minP: 0.5 }, { topP: 0.9, minP: 0.7 }, { topP: 0.2, minP: 0.4 }];
  for (const options of [...wide, { topK: 100_000, topP: 0.9, minP: 0.4 }, { topK: 40 }]) {
    assertEquals(choices(logits, options, 2), naiveChoices(logits, settle(options, logits), [], 2));
  }
});

Deno.test("tokens are drawn as often as their probabilities say", () => {
  const logits = new Float32Array(600).fill(-Infinity);
  const shares = new Map([[3, 0.1], [255, 0.4], [256, 0.2], [599, 0.3]]);
  for (const [id, share] of shares) logits[id] = 2 * Math.log(share);
  for (const filter of [{}, { topK: 4 }]) {
    const drawn = Map.groupBy(choices(logits, { temperature: 2, ...filter }, 10_000), (id) => id);
    assertEquals(drawn.size, shares.size);
    for (const [id, share] of shares) assertAlmostEquals(drawn.get(id).length / 1e4, share, 0.015);
  }
});

Deno.test("a draw in id order skips banned tokens when a block's sum was rounded up", () => {
  const logits = Float32Array.of(-Infinity, 0, Math.log(0.9 * 2 ** -23), -Infinity);
  const distribution = new Distribution(logits, 1, plainReductions);
  assertEquals([2 ** -32, 1 - 2 ** -32].map((u) => distribution.drawById(u)), [1, 2]);
});

Deno.test("only the repetition penalty counts the prompt, and only frequency counts repeats", () => {
  const greedy = (options) => choices([3, 2.5, 1.2], { temperature: 0, ...options }, 4, [0, 0]);
  assertEquals(greedy({ repetitionPenalty: 3 }), [1, 2, 0, 0]);
  assertEquals(greedy({ presencePenalty: 1 }), [0, 1, 0, 0]);
  assertEquals(greedy({ frequencyPenalty: 1 }), [0, 1, 0, 1]);
});

Deno.test("a step with a single candidate still advances the generator once", () => {
  const logits = shaped("flat", 300, 1);
  const forced = logits.map((_, id) => id === 9 ? 0 : -Infinity);
  for (const options of MODES) {
    const sampler = new Sampler(settle(options, logits), plainReductions, []);
    const ids = [forced, logits, logits].map((row) => sampler.next(row).id);
    assertEquals(ids, [9, ...choices(logits, options, 3).slice(1)]);
  }
});

Deno.test("samplers that take turns choose what each would choose alone", () => {
  const rows = MODES.map((_, i) => shaped("flat", 3000 - 400 * i, i));
  const options = MODES.map((mode) => ({ ...mode, frequencyPenalty: 1, logprobs: 2 }));
  const samplers = rows.map((row, i) => new Sampler(settle(options[i], row), plainReductions, []));
  const steps = [0, 1, 2].map(() => samplers.map((sampler, i) => sampler.next(rows[i]).id));
  rows.forEach((row, i) => assertEquals(steps.map((ids) => ids[i]), choices(row, options[i], 3)));
});

Deno.test("log-probabilities are the raw model's, and asking for them changes no choice", async () => {
  const property = fc.property(anyLogits, fc.constantFrom(0, 1, 5, 256), (recipe, logprobs) => {
    const logits = shaped(...recipe);
    const options = { temperature: 0.5, topK: 9, logitBias: { 0: 20 }, repetitionPenalty: 1.2 };
    const sampler = new Sampler(settle({ ...options, logprobs }, logits), plainReductions, [0]);
    const choice = sampler.next(logits);
    assertEquals([choice.id], choices(shaped(...recipe), options, 1, [0]));

    const tokens = ranked(shaped(...recipe), 1);
    assertEquals(choice.alternatives.map((t) => t.id), tokens.slice(0, logprobs).map((t) => t.id));
    const logTotal = logits[tokens[0].id] + Math.log(totalWeight(tokens));
    for (const { id, logprob } of [choice, ...choice.alternatives]) {
      assertAlmostEquals(logprob, logits[id] - logTotal, 1e-5);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

Deno.test("a tiny temperature is greedy, and a huge one is uniform over what is not banned", () => {
  const logits = [-5, -Infinity, 30, 29.999];
  for (const filter of [{}, { topK: 4 }, { topP: 0.99 }, { minP: 0.5 }]) {
    const drawn = (temperature) => new Set(choices(logits, { temperature, ...filter }, 40));
    for (const cold of [1e-30, Number.MIN_VALUE]) assertEquals(drawn(cold), new Set([2]));
    for (const hot of [1e30, Number.MAX_VALUE]) assertEquals(drawn(hot), new Set([0, 2, 3]));
  }
});

Deno.test("a bias of -Infinity bans its token in every mode", () => {
  for (const mode of MODES) {
    assert(!choices([9, 1, 0], { ...mode, logitBias: { 0: -Infinity } }, 30).includes(0));
  }
});

Deno.test("a logit of NaN or Infinity is an error that names the token", () => {
  for (const mode of MODES) {
    for (const value of [NaN, Infinity]) {
      const logits = shaped("peaked", 700, 1).with(690, value);
      const error = assertThrows(() => choices(logits, mode, 1), TroodonError, `690 is ${value}`);
      assertEquals(error.code, "not_finite");
    }
  }
});

Deno.test("banning every token is an error", () => {
  for (const mode of MODES) {
    const sample = () => choices([1, -Infinity], { ...mode, logitBias: { 0: -Infinity } }, 1);
    assertEquals(assertThrows(sample, TroodonError, "all 2 tokens").code, "invalid_argument");
  }
});
