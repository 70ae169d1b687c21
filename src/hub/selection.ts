// Which of a repository's files make up the model that a name asks for.
import { type ErrorCode, TroodonError } from "../errors.ts";
import {
  ggufModels,
  ggufParts,
  ggufStem,
  pickledWeights,
  SAFETENSORS_INDEX,
  safetensorsModels,
} from "../formats/file_names.ts";
import { statIfPresent } from "../formats/files.ts";
import { PICKLE_ADVICE } from "../formats/identify.ts";
import { readShardIndex } from "../formats/safetensors.ts";
import type { HubName } from "./hub_name.ts";

/** Tried in turn when a name has no tag. The first two are llama.cpp's. */
const DEFAULT_TAGS = "Q4_K_M Q8_0 Q4_K_S Q5_K_M Q5_K_S Q6_K Q4_0 IQ4_XS IQ4_NL BF16 F16 F32".split(
  " ",
);

const SETTINGS = [
  "config.json",
  "generation_config.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "chat_template.jinja",
  "chat_template.json",
];

/** What sentence-transformers adds. Its modules lie in folders such as `1_Pooling`. */
const SENTENCE_SETTINGS =
  /^(modules\.json|sentence_bert_config\.json|config_sentence_transformers\.json|vocab\.txt|\d+_[^/]+\/config\.json)$/;

/** Models in a format of their own, which only their content confirms. */
const SINGLE_FILE = /(^|\/)(?!\.)[^/]+\.(clm|bin)$/i;
/** Pickles, and the weights of other runtimes. */
const FOREIGN_BIN =
  /(^|\/)((pytorch|adapter|openvino|diffusion_pytorch)_model[^/]*|training_args|optimizer|scheduler)\.bin$|\.mlpackage\//i;

/** What tokenizer.json replaces. */
const OLDER_TOKENIZER = [
  "tokenizer.model",
  "vocab.json",
  "merges.txt",
  "vocab.txt",
  "added_tokens.json",
];

/** The files of one model. */
export interface Selection {
  /** Paths in the repository, weights last. Shards are known only from their index. */
  readonly files: readonly string[];
  /** The file to open. Without one, the model is the folder. */
  readonly file?: string;
}

/** Picks a model's files from a repository's `paths`, or returns the reason why there is none. */
export function selectFiles(name: HubName, paths: readonly string[]): Selection | TroodonError {
  const refusal = (code: ErrorCode, why: string) =>
    new TroodonError(code, `Cannot find a model in "${name.text}": ${why}`);
  const weights = safetensorsModels(paths), gguf = ggufModels(paths);
  const models = gguf.length > 0 || weights.length > 0 ? gguf : singleFileModels(paths);

  if (!name.tag && weights.length === 1 && paths.includes("config.json")) {
    const tokenizer = paths.includes("tokenizer.json") ? ["tokenizer.json"] : OLDER_TOKENIZER;
    const sentence =
      paths.includes("modules.json") || paths.includes("config_sentence_transformers.json")
        ? paths.filter((path) => SENTENCE_SETTINGS.test(path))
        : [];
    const files = new Set([...SETTINGS, ...tokenizer, ...sentence, ...weights]);
    return { files: [...files].filter((path) => paths.includes(path)) };
  }
  if (models.length > 0) {
    const file = name.tag ? findTagged(models, name.tag) : findDefault(models);
    if (file) return { files: ggufParts(file), file };
    const problem = name.tag ? `no file has the tag ${name.tag}` : "it holds several";
    const tags = models.map((model) => tagOf(model, models)).join(", ");
    return refusal("not_found", `${problem}; use "${name.repository}:TAG" with one of ${tags}`);
  }
  if (name.tag) {
    return refusal(
      "not_found",
      `a tag picks a GGUF file, and it has none; leave out ":${name.tag}"`,
    );
  }
  const pickle = weights.length === 0 && pickledWeights(paths);
  return refusal(
    "unsupported",
    pickle
      ? `its only weights are in "${pickle}", a PyTorch pickle; ${PICKLE_ADVICE}`
      : "it has neither a GGUF file nor config.json with model.safetensors, nor a .clm or .bin file",
  );
}

/** The shards that a selection's index names, once the index is in the snapshot's `folder`. */
export function shardsOf({ files }: Selection, folder: string): string[] {
  const index = `${folder}/${SAFETENSORS_INDEX}`;
  if (!files.includes(SAFETENSORS_INDEX) || !statIfPresent(index)) return [];
  return [...readShardIndex(index).keys()];
}

/** What `openCheckpoint` takes for a selection that lies in `folder`. */
export function checkpointPath({ file }: Selection, folder: string): string {
  return file ? `${folder}/${file}` : folder;
}

function singleFileModels(paths: readonly string[]): string[] {
  return paths.filter((path) => SINGLE_FILE.test(path) && !FOREIGN_BIN.test(path)).sort();
}

function stemOf(path: string): string {
  return ggufStem(path).replace(/\.(clm|bin)$/i, "");
}

/** The shortest name that has the tag as a whole word: Q4_K is not Q4_K_M, nor F16 BF16. */
function findTagged(models: readonly string[], tag: string): string | undefined {
  const word = new RegExp(`(^|[-._/])${RegExp.escape(stemOf(tag))}($|[-./])`, "i");
  return models.filter((model) => word.test(stemOf(model))).sort((a, b) => a.length - b.length)[0];
}

function findDefault(models: readonly string[]): string | undefined {
  if (models.length === 1) return models[0];
  const gguf = ggufModels(models);
  if (gguf.length > 0) return DEFAULT_TAGS.map((tag) => findTagged(gguf, tag)).find(Boolean);
  // Other things than models are called `.bin`.
  const clm = models.filter((model) => /\.clm$/i.test(model));
  return clm.length === 1 ? clm[0] : undefined;
}

/** A tag that picks this model: the last word of its name if that will do, else the whole name. */
function tagOf(model: string, models: readonly string[]): string {
  const stem = stemOf(model), word = stem.split(/[-./]/).at(-1);
  return word && findTagged(models, word) === model ? word : stem;
}
