import { concat, u64, utf8 } from "./gguf.ts";

/** A file with any header, given as an object or as JSON text. */
export function rawSafetensors(header, data = new Uint8Array(0)) {
  const json = utf8(typeof header === "string" ? header : JSON.stringify(header));
  return concat(u64(json.length), json, data);
}

/** A sound file of `{ name: { data, shape?, dtype? } }`, where `data` is a typed array. */
export function safetensorsBytes(tensors) {
  const header = { __metadata__: { format: "pt" } }, parts = [];
  let end = 0;
  for (const [name, { data, shape = [data.length], dtype = "F32" }] of Object.entries(tensors)) {
    header[name] = { dtype, shape, data_offsets: [end, end += data.byteLength] };
    parts.push(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  }
  return rawSafetensors(header, concat(parts));
}

/** The bytes of a file that is given as bytes, as text or as a JSON value. */
export function toBytes(content) {
  if (content instanceof Uint8Array) return content;
  return utf8(typeof content === "string" ? content : JSON.stringify(content));
}

/** Writes `{ relative path: content }` under a folder. */
export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    const path = `${folder}/${name}`;
    Deno.mkdirSync(path.slice(0, path.lastIndexOf("/")), { recursive: true });
    Deno.writeFileSync(path, toBytes(content));
  }
}
