import { TroodonError } from "../errors.ts";
import { ggufParts } from "./file_names.ts";
import { invalidFile, quoted, statIfPresent } from "./files.ts";
import { type GgufHeader, readGgufHeader } from "./gguf_header.ts";
import type { GgufValue } from "./gguf_values.ts";
import type { GgufCheckpoint, StoredTensor } from "./types.ts";

const SAME_RELEASE = "download all the parts from one release";

/** Reads the metadata and tensor directory of a GGUF file, or of the split model it is part of. */
export function readGguf(path: string): GgufCheckpoint {
  const parts = readAllParts(readGgufHeader(path));
  const tensors = new Map<string, StoredTensor>();
  for (const tensor of parts.flatMap((part) => part.tensors)) {
    const twin = tensors.get(tensor.name);
    if (twin) {
      const why = `tensor ${quoted(tensor.name)} is also in "${twin.path}"; ${SAME_RELEASE}`;
      throw invalidFile(tensor.path, why);
    }
    tensors.set(tensor.name, tensor);
  }
  if (parts.length > 1) checkTensorCount(parts, tensors.size);

  // The split keys describe the files, not the model, and would be false in a copy.
  const values = [...parts[0].values].filter(([key]) => !key.startsWith("split."));
  const metadata = new Map(values.map(([key, value]) => [key, plain(value)]));
  return { format: "gguf", path, tensors, metadata, typedMetadata: new Map(values) };
}

function plain({ type, value }: GgufValue): unknown {
  if (type !== "u64" && type !== "i64") return value;
  return typeof value === "bigint" ? Number(value) : Array.from(value, Number);
}

function splitNumber(header: GgufHeader, key: string): number | undefined {
  const value = header.values.get(`split.${key}`)?.value;
  return typeof value === "number" || typeof value === "bigint" ? Number(value) : undefined;
}

/** Which part a file says it is. Merging parts leaves a count of 0 behind. */
function placeOf(header: GgufHeader): string {
  const count = splitNumber(header, "count") ?? 0;
  return count > 1 ? `part ${(splitNumber(header, "no") ?? 0) + 1} of ${count}` : "a whole model";
}

function readAllParts(given: GgufHeader): GgufHeader[] {
  const count = splitNumber(given, "count") ?? 0;
  if (!(count > 1)) return [given];
  const paths = ggufParts(given.path);
  if (paths.length !== count || !paths.includes(given.path)) {
    throw invalidFile(
      given.path,
      `it is ${placeOf(given)}, and its name does not say so; ` +
        `name the parts NAME-00001-of-${String(count).padStart(5, "0")}.gguf and so on`,
    );
  }
  const parts = [];
  for (const [index, path] of paths.entries()) {
    const expected = `part ${index + 1} of ${count}`;
    if (!statIfPresent(path)) {
      throw new TroodonError(
        "not_found",
        `Cannot read "${given.path}": ${expected}, "${path}", is missing; download it too`,
      );
    }
    const part = path === given.path ? given : readGgufHeader(path);
    if (placeOf(part) !== expected) {
      throw invalidFile(path, `it is ${placeOf(part)}, expected ${expected}; ${SAME_RELEASE}`);
    }
    parts.push(part);
  }
  return parts;
}

function checkTensorCount(parts: readonly GgufHeader[], found: number): void {
  const expected = splitNumber(parts[0], "tensors.count") ?? found;
  for (const part of parts) {
    const claimed = splitNumber(part, "tensors.count") ?? expected;
    if (claimed === expected) continue;
    const why = `it is from a model of ${claimed} tensors, expected ${expected}; ${SAME_RELEASE}`;
    throw invalidFile(part.path, why);
  }
  if (found !== expected) {
    const why = `its ${parts.length} parts hold ${found} tensors, expected ${expected}`;
    throw invalidFile(parts[0].path, `${why}; ${SAME_RELEASE}`);
  }
}
