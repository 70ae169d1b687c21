import { assert, assertEquals } from "@std/assert";
import * as fc from "fast-check";
import { planMemory } from "../../src/graph/memory_plan.ts";
import * as ops from "../../src/graph/ops.ts";
import { compile } from "../../src/graph/program.ts";
import { buildGraph, recipes, weightMaker } from "./random_graph.ts";

Deno.test("no op overwrites a tensor that is still to be read or is kept", async () => {
  const limits = fc.record({
    rows: fc.integer({ min: 1, max: 40 }),
    outputs: fc.integer({ min: 1, max: 9 }),
  });
  const property = fc.property(recipes, limits, fc.nat(), (recipe, limits, kept) => {
    const program = compile(buildGraph(recipe));
    const { instructions, result } = program;
    const keep = instructions[kept % instructions.length].results;
    const { offsets, bytes } = planMemory(program, limits, keep);

    // Plays the program on a memory that records which tensor wrote each float.
    const memory = new Array(bytes / 4);
    const spans = new Map();
    const isIntact = (tensor) => memory.slice(...spans.get(tensor)).every((by) => by === tensor);
    for (const { inputs, results, onOutputs } of instructions) {
      for (const tensor of results) {
        const start = offsets.get(tensor) / 4;
        const end = start + tensor.width * (onOutputs ? limits.outputs : limits.rows);
        assert(start % 16 === 0 && end <= memory.length);
        spans.set(tensor, [start, end]);
        memory.fill(tensor, start, end);
      }
      assert([...inputs, ...results].every(isIntact));
    }
    assert([result, ...keep].every(isIntact));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

const { matrix } = weightMaker();
const bytesFor = (result) => planMemory(compile(result), { rows: 64, outputs: 2 }).bytes;

Deno.test("a deeper model needs no more working memory", () => {
  function model(layers) {
    const project = (x) => ops.linear(x, { matrix: matrix(32, 32) });
    let x = ops.embedTokens(matrix(100, 32));
    for (let i = 0; i < layers; i++) {
      const cache = { heads: 1, headWidth: 32, window: 0 };
      x = ops.add(x, project(ops.attend(project(x), project(x), project(x), cache)));
    }
    return x;
  }
  assertEquals(bytesFor(model(40)), bytesFor(model(4)));
});

Deno.test("logits take memory for the output rows only", () => {
  const table = matrix(50_000, 32);
  assert(bytesFor(ops.linear(ops.embedTokens(table), { matrix: table })) < 3 * 4 * 50_000);
});
