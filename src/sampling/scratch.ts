/**
 * Makes a source of working memory that all samplers share. Each call returns `length` elements
 * of the same buffer, so they last only until the next call; sampling never awaits in between.
 */
export function scratch<T extends { length: number; subarray(start: number, end: number): T }>(
  type: new (length: number) => T,
): (length: number) => T {
  let buffer: T | undefined;
  return (length) => {
    if (!buffer || buffer.length < length) buffer = new type(length);
    return buffer.subarray(0, length);
  };
}
