import { rowBytes } from "../formats/block_formats.ts";
import { dequantize } from "../formats/dequantize.ts";
import { OpenFile } from "../formats/files.ts";
import type { Matrix } from "./tensor.ts";

/** One expert's weights in their stored format, column after column. */
export function readSource({ columns, depth, sources }: Matrix, expert: number): Uint8Array {
  const { path, offset, format, transposedStride } = sources[expert];
  using file = OpenFile.open(path);
  if (!transposedStride) return file.read(offset, columns * rowBytes(format, depth));
  const size = rowBytes(format, 1);
  const bytes = new Uint8Array(columns * depth * size);
  for (let k = 0; k < depth; k++) {
    const row = file.read(offset + k * transposedStride, columns * size);
    for (let column = 0, from = 0; column < columns; column++) {
      for (let i = 0; i < size; i++) bytes[(column * depth + k) * size + i] = row[from++];
    }
  }
  return bytes;
}

/** One expert's weights as numbers, column after column. */
export function readValues(matrix: Matrix, expert: number): Float32Array {
  const { path, offset, format } = matrix.sources[expert];
  if (format !== "int4_rows") return dequantize(readSource(matrix, expert), format);
  using file = OpenFile.open(path);
  const length = matrix.columns * matrix.depth;
  const bytes = file.read(offset, Math.ceil(length / 2));
  return Float32Array.from({ length }, (_, i) => (bytes[i >> 1] >> i % 2 * 4 & 15) - 8);
}
