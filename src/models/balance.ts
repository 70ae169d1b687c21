// After a BERT's norms a few channels are dozens of times larger than the rest, and an int8 block
// that holds one has few steps left for the others. The weights that read such a channel are small in
// proportion. So while they are quantized, each channel's weights are scaled to one size, and the norm
// before them is scaled the other way. That halves the error, and needs no sample text.
import { readValues } from "../graph/sources.ts";
import type { Linear, Matrix, Norm, Vector } from "../graph/tensor.ts";

const SAMPLED_COLUMNS = 512;
/** A channel that nothing reads is scaled no further than this, beside the largest. */
const MOST_RATIO = 256;

/** One over the root mean square of each input channel's weights. */
function factorsOf(matrix: Matrix): Float32Array {
  const squares = new Float64Array(matrix.depth);
  const weights = readValues({ ...matrix, columns: Math.min(matrix.columns, SAMPLED_COLUMNS) }, 0);
  for (let i = 0; i < weights.length; i++) squares[i % squares.length] += weights[i] * weights[i];
  const largest = squares.reduce((a, b) => Math.max(a, b));
  return Float32Array.from(squares, (sum) => Math.min(Math.sqrt(largest / sum) || 1, MOST_RATIO));
}

/**
 * A norm and the linears that read it, with the same products, or undefined unless they are being
 * converted. The last linear sets the scales: of queries, keys and values, only values suit.
 */
export function balanced(norm: Norm, linears: readonly Linear[]): [Norm, Linear[]] | undefined {
  const matrices = linears.map(({ matrix }) => matrix);
  if (matrices.some(({ format, sources }) => format === sources[0].format)) return undefined;
  let values: Float32Array | undefined;
  const factors = { length: norm.gain.length, read: () => values ??= factorsOf(matrices.at(-1)!) };
  const divided = ({ length, read }: Vector): Vector => ({
    length,
    read: () => read().map((x, i) => x / factors.read()[i]),
  });
  return [
    { ...norm, gain: divided(norm.gain), shift: norm.shift && divided(norm.shift) },
    linears.map((linear) => ({ ...linear, matrix: { ...linear.matrix, factors } })),
  ];
}
