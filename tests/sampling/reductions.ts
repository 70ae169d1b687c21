import { BLOCK_SIZE, type Reductions } from "../../src/sampling/reductions.ts";

const block = (values: Float32Array, index: number) =>
  values.subarray(index * BLOCK_SIZE, (index + 1) * BLOCK_SIZE);

/** The reductions in plain TypeScript. */
export const plainReductions: Reductions = {
  blockMaxima(logits, maxima) {
    for (let i = 0; i < maxima.length; i++) {
      maxima[i] = block(logits, i).reduce((a, b) => Math.max(a, b));
    }
  },

  blockWeights(logits, max, inverseTemperature, weights, sums) {
    const scale = Math.fround(inverseTemperature);
    for (let i = 0; i < logits.length; i++) {
      weights[i] = Math.exp(Math.fround(Math.fround(logits[i] - max) * scale));
    }
    for (let i = 0; i < sums.length; i++) {
      sums[i] = block(weights, i).reduce((a, b) => Math.fround(a + b));
    }
  },
};
