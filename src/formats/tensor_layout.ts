import { BLOCK_FORMATS } from "./block_formats.ts";
import { cutShort, invalidFile, type OpenFile, quoted } from "./files.ts";
import type { StoredTensor } from "./types.ts";

/** The number of weights in a tensor of this shape. */
export function weightCount(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

/** The size of a tensor of a ggml type. `refuse` makes the error for a shape that has none. */
export function blockBytes(
  type: string,
  shape: readonly number[],
  refuse: (why: string) => Error,
): number {
  const block = BLOCK_FORMATS[type], row = shape.at(-1) ?? 1;
  if (row % block.weights !== 0) {
    throw refuse(`has rows of ${row} weights, expected a multiple of ${block.weights} for ${type}`);
  }
  const bytes = weightCount(shape) / block.weights * block.bytes;
  if (!Number.isSafeInteger(bytes)) throw refuse(`has the absurd shape [${shape}]`);
  return bytes;
}

/** Checks that a file's tensors lie inside it and apart, and returns them in the order stored. */
export function checkLayout(file: OpenFile, tensors: Iterable<StoredTensor>): StoredTensor[] {
  const ordered = [...tensors].sort((a, b) => a.offset - b.offset || a.bytes - b.bytes);
  let previous: StoredTensor | undefined;
  for (const tensor of ordered) {
    if (previous && tensor.offset < endOf(previous)) {
      throw invalidFile(
        file.path,
        `tensor ${quoted(tensor.name)} starts at byte ${tensor.offset} and overlaps ` +
          `${quoted(previous.name)}, which ends at byte ${
            endOf(previous)
          }; download the file again`,
      );
    }
    previous = tensor;
  }
  if (previous && endOf(previous) > file.size) {
    throw cutShort(file, `tensor ${quoted(previous.name)}`, endOf(previous));
  }
  return ordered;
}

/** The offset just past a tensor. */
export function endOf(tensor: StoredTensor): number {
  return tensor.offset + tensor.bytes;
}
