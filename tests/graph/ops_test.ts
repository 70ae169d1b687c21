import { assertEquals, assertThrows } from "@std/assert";
import { TroodonError } from "../../src/errors.ts";
import * as ops from "../../src/graph/ops.ts";
import { weightMaker } from "./random_graph.ts";

const { matrix, vector } = weightMaker();
const x = (width) => ops.embedTokens(matrix(4, width));
const rotary = (pairs, headWidth) => ({ angles: ops.angles(vector(pairs), 1), headWidth });
const layer = { heads: 2, headWidth: 4, window: 0 };
const routes = ops.route(x(4), 2, true);

const MISTAKES = {
  'linear "w": found a width of 8, expected 6': () => ops.linear(x(8), { matrix: matrix(4, 6) }),
  'the bias of "w": found a width of 5, expected 4': () =>
    ops.linear(x(8), { matrix: matrix(4, 8), bias: vector(5) }),
  "norm: a width of 8 has 3 gains": () => ops.rmsNorm(x(8), { gain: vector(3) }),
  "norm: a width of 8 has 0 gains": () => ops.rmsNorm(x(8), { gain: vector(0) }),
  "a norm's shift: found a width of 4, expected 8": () =>
    ops.layerNorm(x(8), { gain: vector(8), shift: vector(4) }),
  "add: found a width of 4, expected 8": () => ops.add(x(8), x(4)),
  "mul: found a width of 8, expected 4": () => ops.mul(x(4), x(8)),
  "rope: a width of 8 is not whole heads of 6": () => ops.rope(x(8), rotary(2, 6)),
  "rope: 6 of 4 channels turn": () => ops.rope(x(8), rotary(3, 4)),
  "rope: heads are 2048 wide, over 1024": () => ops.rope(x(2048), rotary(2, 2048)),
  "attend: a width of 10 is not whole heads of 4": () => ops.attend(x(10), x(8), x(8), layer),
  "attend: found a width of 4, expected 8": () => ops.attend(x(8), x(4), x(8), layer),
  "attend: found a width of 12, expected 8": () => ops.attend(x(8), x(8), x(12), layer),
  "attend: 3 query heads cannot share 2 key-value heads": () =>
    ops.attend(x(12), x(8), x(8), layer),
  "route: 5 of 4 experts are to be used": () => ops.route(x(4), 5, true),
  'experts "w": found a width of 12, expected 16': () =>
    ops.expertLinear(x(12), { matrix: matrix(4, 8, { experts: 4 }) }, routes),
  'the router of experts "w": found a width of 4, expected 3': () =>
    ops.expertLinear(x(8), { matrix: matrix(4, 8, { experts: 3 }) }, routes),
  "combine: a width of 7 has 2 choices": () => ops.combine(x(7), routes),
};

Deno.test("a wrong shape is refused with the op and what was found", () => {
  for (const [message, mistake] of Object.entries(MISTAKES)) {
    const error = assertThrows(mistake, TroodonError, `Cannot trace ${message}`);
    assertEquals(error.code, "invalid_file");
  }
});
