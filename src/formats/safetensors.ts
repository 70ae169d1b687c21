import { TroodonError } from "../errors.ts";
import { cutShort, invalidFile, OpenFile, quoted, splitPath, statIfPresent } from "./files.ts";
import { foreignFile, identify } from "./identify.ts";
import { isJsonObject, readJsonFile } from "./json.ts";
import { decodeValid } from "./lossless_utf8.ts";
import { checkLayout, endOf, weightCount } from "./tensor_layout.ts";
import type { JsonObject, StoredTensor } from "./types.ts";

/** The format's own limit. */
const MAX_HEADER_BYTES = 100_000_000;
const LENGTH_BYTES = 8;

function damaged(path: string, why: string): TroodonError {
  return invalidFile(path, `${why}; download the file again`);
}

/** Reads the tensor directory of one safetensors file. */
export function readSafetensors(path: string): Map<string, StoredTensor> {
  using file = OpenFile.open(path);
  if (identify(file) !== "safetensors") throw foreignFile(file, "a safetensors file");
  const { header, start } = readHeader(file);
  const entries = Object.entries(header).filter(([name]) => name !== "__metadata__");
  const tensors = checkLayout(
    file,
    entries.map(([name, entry]) => toTensor(path, name, entry, start)),
  );

  // The format allows no gaps. One is the only trace of a repeated name, which JSON.parse drops.
  const starts = [...tensors.map((tensor) => tensor.offset), file.size];
  for (const [i, end] of [start, ...tensors.map(endOf)].entries()) {
    if (end === starts[i]) continue;
    const gap = `bytes ${end} to ${starts[i]} belong to no tensor`;
    throw damaged(path, `${gap}, so one is missing from the header or is named twice`);
  }
  return new Map(tensors.map((tensor) => [tensor.name, tensor]));
}

/** Reads the tensor directories of all the shards that a transformers index names. */
export function readShardedSafetensors(
  indexPath: string,
): Map<string, StoredTensor> {
  const { folder } = splitPath(indexPath);
  const tensors = new Map<string, StoredTensor>();
  for (const [shard, names] of readShardIndex(indexPath)) {
    const path = `${folder}/${shard}`;
    if (!statIfPresent(path)) {
      throw new TroodonError(
        "not_found",
        `Cannot read "${folder}": the shard ${quoted(shard)} is missing; download it too`,
      );
    }
    const stored = readSafetensors(path);
    const missing = names.find((name) => !stored.has(name));
    if (missing !== undefined) {
      throw damaged(path, `tensor ${quoted(missing)} is missing, though the index puts it here`);
    }
    for (const [name, tensor] of stored) {
      const twin = tensors.get(name);
      if (twin) throw damaged(path, `tensor ${quoted(name)} is also in "${twin.path}"`);
      tensors.set(name, tensor);
    }
  }
  return tensors;
}

/** The names of the tensors in each shard, by the shard's file name. */
export function readShardIndex(path: string): Map<string, string[]> {
  const weightMap = readJsonFile(path)?.weight_map;
  if (!isJsonObject(weightMap)) throw damaged(path, 'it has no "weight_map" object');
  return Map.groupBy(Object.keys(weightMap), (name) => {
    const shard = weightMap[name];
    if (typeof shard === "string" && /^[^/\\\0]+$/.test(shard)) return shard;
    throw damaged(path, `the shard of tensor ${quoted(name)} is not a file in the same folder`);
  });
}

function readHeader(file: OpenFile): { header: JsonObject; start: number } {
  const length = new DataView(file.read(0, LENGTH_BYTES).buffer).getBigUint64(0, true);
  if (length > MAX_HEADER_BYTES) {
    const why = `its header claims ${length} bytes, expected at most ${MAX_HEADER_BYTES}`;
    throw damaged(file.path, why);
  }
  const start = LENGTH_BYTES + Number(length);
  if (start > file.size) throw cutShort(file, "the header", start);
  // A wrong length shows at the header's end, which costs far less to read than all of it.
  const tail = String.fromCharCode(
    ...file.read(Math.max(LENGTH_BYTES, start - 16), Math.min(16, Number(length))),
  );
  const text = /(^|\})\s*$/.test(tail) ? decodeValid(file.read(LENGTH_BYTES, Number(length))) : "";
  try {
    return { header: JSON.parse(text ?? ""), start };
  } catch {
    throw damaged(file.path, `its header of ${length} bytes is not valid JSON`);
  }
}

function isSizes(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);
}

function toTensor(path: string, name: string, entry: unknown, start: number): StoredTensor {
  const { dtype, shape, data_offsets: range } = isJsonObject(entry) ? entry : {} as JsonObject;
  if (typeof dtype !== "string" || !isSizes(shape) || !isSizes(range) || range.length !== 2) {
    throw damaged(path, `tensor ${quoted(name)} lacks a valid dtype, shape or data_offsets`);
  }
  // Every type but BOOL has its width in its name: BF16, I64, F8_E4M3.
  const bits = dtype === "BOOL" ? 8 : Number(dtype.match(/^(?:BF|[FIUC])(\d\d?)(?:_\w+)?$/)?.[1]);
  if (!bits) throw damaged(path, `tensor ${quoted(name)} has the unknown type ${quoted(dtype)}`);
  const bytes = range[1] - range[0], expected = weightCount(shape) * bits / 8;
  if (bytes !== expected) {
    const why = `has ${bytes} bytes, expected ${expected} for ${dtype} [${shape.slice(0, 8)}]`;
    throw damaged(path, `tensor ${quoted(name)} ${why}`);
  }
  return { name, type: dtype.toLowerCase(), shape, path, offset: start + range[0], bytes };
}
