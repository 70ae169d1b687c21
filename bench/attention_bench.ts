import { attend, embedTokens } from "../src/graph/ops.ts";
import type { Tensor } from "../src/graph/tensor.ts";
import { benchKernel, matrix } from "./harness.ts";

/** The heads of Llama 3.2 1B. */
const [QUERY_HEADS, HEADS, HEAD_WIDTH] = [32, 8, 64];
const DEPTH = 4096;

function layers(count: number): Tensor {
  const keys = embedTokens(matrix("f32", 1, HEADS * HEAD_WIDTH));
  let x = embedTokens(matrix("f32", 1, QUERY_HEADS * HEAD_WIDTH));
  while (count--) x = attend(x, keys, keys, { heads: HEADS, headWidth: HEAD_WIDTH, window: 0 });
  return x;
}

benchKernel({
  name: `attention decode at ${DEPTH}`,
  rows: 1,
  depth: DEPTH,
  limit: "read",
  work: 64 * DEPTH * 2 * HEADS * HEAD_WIDTH * 2,
  build: () => layers(64),
});

benchKernel({
  name: `attention prefill at ${DEPTH}`,
  rows: 256,
  depth: DEPTH,
  limit: "float",
  work: 2 * 256 * (DEPTH + 128) * 2 * QUERY_HEADS * HEAD_WIDTH,
  build: () => layers(2),
});
