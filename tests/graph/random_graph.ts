import * as fc from "fast-check";
import * as ops from "../../src/graph/ops.ts";

export const TOKENS = 16;
const WIDTHS = [4, 8];
const EXPERTS = 3;
const FILE_VALUES = 512;

/** Writes the file that all matrices of {@link weightMaker} lie in. */
export function writeWeights(path) {
  const values = Array.from({ length: FILE_VALUES }, (_, i) => Math.sin(i * i) / 2);
  const parts = [Float32Array.from(values), Float16Array.from(values)];
  Deno.writeFileSync(
    path,
    Uint8Array.from(parts.flatMap((part) => [...new Uint8Array(part.buffer)])),
  );
}

/** Makes weights that all differ. The file is only read if a program runs. */
export function weightMaker(path = "") {
  let made = 0;
  return {
    vector(length) {
      const values = Float32Array.from({ length }, () => 1 + Math.sin(made++) / 2);
      return { length, read: () => values };
    },
    matrix(columns, depth, { format = "f32", experts = 1 } = {}) {
      const start = format === "f32" ? 0 : 4 * FILE_VALUES;
      const source = () => ({ path, format, offset: start + 4 * (made++ % 64) });
      const sources = Array.from({ length: experts }, source);
      return { name: "w", format, columns, depth, sources };
    },
  };
}

/** Each step takes a tensor `x`, a way to get others as wide, a small number, and weights. */
const STEPS = {
  add: (x, other) => ops.add(x, other()),
  mul: (x, other) => ops.mul(x, other()),
  scale: (x, _, n) => ops.scale(x, 0.3 + n / 10),
  silu: (x) => ops.silu(x),
  gelu: (x) => ops.geluTanh(x),
  norm: (x, _, n, { vector }) =>
    (n % 2 ? ops.rmsNorm : ops.layerNorm)(x, { gain: vector(4), epsilon: 1e-5 }),
  linear: (x, _, n, { matrix, vector }) => {
    const columns = WIDTHS[n % 2];
    const format = n % 3 ? "f32" : "f16";
    const bias = n > 3 ? vector(columns) : undefined;
    return ops.linear(x, { matrix: matrix(columns, x.width, { format }), bias });
  },
  rope: (x, _, n, { vector }) =>
    ops.rope(x, { angles: ops.angles(vector(2), 1), headWidth: 4, adjacent: n > 2 }),
  attend: (x, other, n) =>
    ops.attend(x, other(), other(), { heads: x.width / 4, headWidth: 4, window: n % 3 }),
  experts: (x, other, n, { matrix }) => {
    const routes = ops.route(ops.linear(other(), { matrix: matrix(EXPERTS, x.width) }), 2, n > 2);
    const expert = (input) =>
      ops.expertLinear(input, { matrix: matrix(x.width, x.width, { experts: EXPERTS }) }, routes);
    return ops.combine(expert(ops.mul(expert(x), expert(x))), routes);
  },
};

const small = fc.nat(5);
/** Recipes for {@link buildGraph}. */
export const recipes = fc.array(
  fc.record({
    kind: fc.constantFrom(...Object.keys(STEPS), "linear", "linear", "add"),
    picks: fc.tuple(fc.nat(2), small, small),
    n: small,
  }),
  { maxLength: 30, size: "max" },
);

/** The last tensor of a recipe, whose steps each pick their inputs among the latest tensors. */
export function buildGraph(recipe, path) {
  const weights = weightMaker(path);
  const tensors = [ops.embedTokens, ops.embedPositions].map((of) => of(weights.matrix(TOKENS, 8)));
  for (const { kind, picks: [first, ...others], n } of recipe) {
    const x = tensors[first % tensors.length];
    const asWide = tensors.filter(({ width }) => width === x.width);
    tensors.unshift(STEPS[kind](x, () => asWide[others.pop() % asWide.length], n, weights));
  }
  return tensors[0];
}
