import { cutShort, invalidFile, type OpenFile, quoted } from "./files.ts";
import type { StoredTensor } from "./types.ts";

/** The number of weights in a tensor of this shape. */
export function weightCount(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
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
