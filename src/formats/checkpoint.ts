import { TroodonError } from "../errors.ts";
import type { ByteModelOptions } from "./byte_model_cursor.ts";
import { isByteGpt, readByteGpt } from "./bytegpt.ts";
import { isClm, readClm } from "./clm.ts";
import { ggufModels, pickledWeights, SAFETENSORS_INDEX, safetensorsModels } from "./file_names.ts";
import { listFolder, OpenFile, splitPath, statIfPresent } from "./files.ts";
import { readGguf } from "./gguf.ts";
import { foreignFile, identify, PICKLE_ADVICE } from "./identify.ts";
import { readJsonFile } from "./json.ts";
import { readSafetensors, readShardedSafetensors, readShardIndex } from "./safetensors.ts";
import { isTernlight, readTernlight } from "./ternlight.ts";
import type { AnyCheckpoint, SafetensorsCheckpoint, StoredTensor } from "./types.ts";

/**
 * Reads a model's settings and tensor directory. `path` is a file of any format, such as a
 * safetensors file with config.json beside it, or a folder that holds one model. A file's content
 * decides what it is.
 */
export function openCheckpoint(
  path: string,
  options: ByteModelOptions = {},
): AnyCheckpoint {
  return statIfPresent(path)?.isDirectory ? openFolder(path, options) : openFile(path, options);
}

function openFile(path: string, options: ByteModelOptions): AnyCheckpoint {
  using file = OpenFile.open(path);
  if (isClm(file)) return readClm(path, options);
  if (isTernlight(file)) return readTernlight(path);
  const format = identify(file);
  if (format === "gguf") return readGguf(path);
  // ByteGPT has no magic number, so it comes last.
  if (!format && isByteGpt(file)) return readByteGpt(path, options);
  if (!format) {
    throw foreignFile(
      file,
      "a GGUF, safetensors, CLM, ByteGPT or ternlight file, or a model's folder",
    );
  }

  const { folder, name } = splitPath(path);
  const index = `${folder}/${SAFETENSORS_INDEX}`;
  const isShard = statIfPresent(index) && readShardIndex(index).has(name);
  return withConfig(
    folder,
    isShard ? readShardedSafetensors(index) : readSafetensors(path),
  );
}

function openFolder(folder: string, options: ByteModelOptions): AnyCheckpoint {
  const names = listFolder(folder);
  const models = modelsIn(folder, names);
  if (models.length > 1) {
    throw new TroodonError(
      "invalid_argument",
      `Cannot choose a model in "${folder}": it holds ${models.join(", ")}; name one of the files`,
    );
  }
  if (models.length === 0) throw noModel(folder, names);
  const path = `${folder}/${models[0]}`;
  if (models[0] !== SAFETENSORS_INDEX) return openFile(path, options);
  return withConfig(folder, readShardedSafetensors(path));
}

/** Goes by names first, so that a damaged model is reported rather than passed over. */
function modelsIn(folder: string, names: readonly string[]): string[] {
  const safetensors = safetensorsModels(names), gguf = ggufModels(names);
  if (safetensors.length > 0 && (names.includes("config.json") || gguf.length === 0)) {
    return safetensors;
  }
  if (gguf.length > 0) return gguf;
  const unnamed = [];
  for (const name of names.filter((name) => !/^\.|\.gguf$|mmproj/i.test(name))) {
    if (!statIfPresent(`${folder}/${name}`)?.isFile) continue;
    using file = OpenFile.open(`${folder}/${name}`);
    if (identify(file) === "gguf" || [isClm, isByteGpt, isTernlight].some((is) => is(file))) {
      unnamed.push(name);
    }
  }
  return unnamed;
}

function noModel(folder: string, names: readonly string[]): TroodonError {
  const pickle = pickledWeights(names);
  const why = pickle
    ? `its only weights are in "${pickle}", a PyTorch pickle; ${PICKLE_ADVICE}`
    : "it holds no model, expected a GGUF file, or config.json and model.safetensors";
  return new TroodonError(pickle ? "unsupported" : "not_found", `Cannot read "${folder}": ${why}`);
}

function withConfig(
  folder: string,
  tensors: ReadonlyMap<string, StoredTensor>,
): SafetensorsCheckpoint {
  const config = readJsonFile(`${folder}/config.json`);
  if (!config) {
    throw new TroodonError(
      "not_found",
      `Cannot read "${folder}": it has safetensors weights but no config.json to describe them; ` +
        "put the model's config.json and tokenizer files there",
    );
  }
  const generationConfig = readJsonFile(`${folder}/generation_config.json`) ?? {};
  return { format: "safetensors", path: folder, tensors, config, generationConfig };
}
