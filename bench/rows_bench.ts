// The ops between matmuls, on a prefill's rows. Those stay in cache, so they can outrun memory.
import * as ops from "../src/graph/ops.ts";
import type { Tensor, Vector } from "../src/graph/tensor.ts";
import { benchKernel, matrix } from "./harness.ts";

const [ROWS, WIDTH, REPEATS] = [256, 2048, 64];

const ones = (length: number): Vector => ({ length, read: () => new Float32Array(length).fill(1) });
const norm = { gain: ones(WIDTH), epsilon: 1e-5 };
const angles = ops.angles(ones(32), 1);

/** Each activation's input is used twice, which keeps the repeats from fusing into one op. */
const KERNELS: Record<string, (x: Tensor) => Tensor> = {
  "rms norm": (x) => ops.rmsNorm(x, norm),
  "layer norm": (x) => ops.layerNorm(x, norm),
  "rope": (x) => ops.rope(x, { angles, headWidth: 64, adjacent: false }),
  "silu and add": (x) => ops.add(ops.silu(x), x),
  "gelu and add": (x) => ops.add(ops.gelu(x), x),
};

for (const [name, apply] of Object.entries(KERNELS)) {
  benchKernel({
    name,
    rows: ROWS,
    limit: "read",
    work: REPEATS * ROWS * WIDTH * 4,
    build: () => Array(REPEATS).fill(0).reduce(apply, ops.embedTokens(matrix("f32", 1, WIDTH))),
  });
}
