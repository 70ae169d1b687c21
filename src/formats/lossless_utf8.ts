// UTF-8 that loses nothing. A leading U+FEFF is kept, and in a string that is not valid UTF-8, as
// a token may not be, each byte above 0x7F becomes the lone surrogate U+DC00 + byte.

const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const ESCAPE = 0xdc00;

/** The text of `bytes`, or undefined if they are not valid UTF-8. */
export function decodeValid(bytes: Uint8Array): string | undefined {
  try {
    return strict.decode(bytes);
  } catch {
    return undefined;
  }
}

/** A string from which {@link encodeLossless} gets the same bytes back. */
export function decodeLossless(bytes: Uint8Array): string {
  const escape = (byte: number) => String.fromCharCode(byte > 0x7f ? ESCAPE + byte : byte);
  return decodeValid(bytes) ?? Array.from(bytes, escape).join("");
}

/** The inverse of {@link decodeLossless}. */
export function encodeLossless(text: string): Uint8Array {
  const escaped = !text.isWellFormed() && /^[\0-\x7f\udc80-\udcff]*$/.test(text);
  if (!escaped) return new TextEncoder().encode(text);
  return Uint8Array.from(text, (unit) => unit.charCodeAt(0) & 0xff);
}
