/** The types of GGUF metadata, each at the index that a file uses for it. */
export const VALUE_TYPES = [
  "u8",
  "i8",
  "u16",
  "i16",
  "u32",
  "i32",
  "f32",
  "bool",
  "string",
  "array",
  "u64",
  "i64",
  "f64",
] as const;

/** The typed array that holds each type of number. */
export const NUMBER_ARRAYS = {
  u8: Uint8Array,
  i8: Int8Array,
  u16: Uint16Array,
  i16: Int16Array,
  u32: Uint32Array,
  i32: Int32Array,
  u64: BigUint64Array,
  i64: BigInt64Array,
  f32: Float32Array,
  f64: Float64Array,
} as const;

type OneOrMany<Type, T> = { readonly type: Type; readonly value: T | (ArrayLike<T> & Iterable<T>) };

/** A metadata value with the type it has in the file. For an array, `type` is its elements'. */
export type GgufValue =
  | OneOrMany<"u8" | "i8" | "u16" | "i16" | "u32" | "i32" | "f32" | "f64", number>
  | OneOrMany<"u64" | "i64", bigint>
  | OneOrMany<"bool", boolean>
  | OneOrMany<"string", string>;

/** The boundary on which each tensor starts, or undefined if `declared` is not a valid one. */
export function alignmentOf(declared: unknown = 32): number | undefined {
  const valid = typeof declared === "number" && declared >= 1 && declared <= 2 ** 30 &&
    Number.isInteger(Math.log2(declared));
  return valid ? declared : undefined;
}

/** The first multiple of `alignment` that is not below `offset`. */
export function alignUp(offset: number, alignment: number): number {
  return Math.ceil(offset / alignment) * alignment;
}
