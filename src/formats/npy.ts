import { TroodonError } from "../errors.ts";
import type { OpenFile } from "./files.ts";
import { weightCount } from "./tensor_layout.ts";

/** The magic number, version 1.0 and room for the header's 16-bit length. */
const PREFIX = "\x93NUMPY\x01\0\0\0";
const ALIGNMENT = 64;

export function isNpy(file: OpenFile): boolean {
  return String.fromCharCode(...file.read(0, 6)) === PREFIX.slice(0, 6);
}

/** A file that `numpy.load` reads as `values` in this shape, outermost dimension first. */
export function npyBytes(
  values: Float32Array | Float64Array,
  shape: readonly number[],
): Uint8Array<ArrayBuffer> {
  const whole = shape.every((size) => Number.isSafeInteger(size) && size >= 0);
  if (!whole || weightCount(shape) !== values.length) {
    const why = `${values.length} values do not have the shape [${shape.join(", ")}]`;
    throw new TroodonError("invalid_argument", `Cannot write a .npy file: ${why}`);
  }
  const type = `<f${values.BYTES_PER_ELEMENT}`;
  const tuple = `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
  const text = `${PREFIX}{'descr': '${type}', 'fortran_order': False, 'shape': ${tuple}, }`;
  const start = Math.ceil((text.length + 1) / ALIGNMENT) * ALIGNMENT;

  const bytes = new Uint8Array(start + values.byteLength);
  bytes.set(Array.from(`${text.padEnd(start - 1)}\n`, (character) => character.charCodeAt(0)));
  new DataView(bytes.buffer).setUint16(PREFIX.length - 2, start - PREFIX.length, true);
  bytes.set(new Uint8Array(values.buffer, values.byteOffset, values.byteLength), start);
  return bytes;
}
