// Builds GGUF files byte by byte, apart from the writer, so that a test can get any field wrong.

export function concat(...parts) {
  const all = parts.flat(Infinity);
  const bytes = new Uint8Array(all.reduce((sum, part) => sum + part.length, 0));
  all.reduce((at, part) => (bytes.set(part, at), at + part.length), 0);
  return bytes;
}

export const utf8 = (text) => new TextEncoder().encode(text);
export const u32 = (value) => new Uint8Array(Uint32Array.of(value).buffer);
export const u64 = (value) => new Uint8Array(BigUint64Array.of(BigInt(value)).buffer);

/** A string with its length, from text or from raw bytes. */
export function sized(text) {
  const bytes = typeof text === "string" ? utf8(text) : text;
  return concat(u64(bytes.length), bytes);
}

/** Metadata values as a file has them: a type id, then the payload. */
export const value = {
  u32: (number) => concat(u32(4), u32(number)),
  string: (text) => concat(u32(8), sized(text)),
  strings: (texts) => concat(u32(9), u32(8), u64(texts.length), texts.map(sized)),
};

/** A float32 vector whose every byte is `fill`. */
export function vector(name, length, fill = 1) {
  return { name, dimensions: [length], typeId: 0, data: new Uint8Array(4 * length).fill(fill) };
}

/** `metadata` is `[key, bytes]` pairs. A tensor's `dimensions` are innermost first, as stored. */
export function ggufBytes({ metadata = [], tensors = [], alignment = 32, version = 3 } = {}) {
  const padded = (bytes) => concat(bytes, new Uint8Array(-bytes.length & (alignment - 1)));
  let next = 0;
  const directory = tensors.map(({ name, dimensions, typeId, data, offset = next }) => {
    next += padded(data).length;
    return [sized(name), u32(dimensions.length), dimensions.map(u64), u32(typeId), u64(offset)];
  });
  const start = [utf8("GGUF"), u32(version), u64(tensors.length), u64(metadata.length)];
  const header = concat(start, metadata.map(([key, bytes]) => [sized(key), bytes]), directory);
  return tensors.length ? concat(padded(header), tensors.map(({ data }) => padded(data))) : header;
}

/** The bytes that a tensor's entry points to. */
export function storedBytes({ path, offset, bytes }) {
  return Deno.readFileSync(path).slice(offset, offset + bytes);
}
