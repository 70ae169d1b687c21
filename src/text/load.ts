import { systemError, TroodonError } from "../errors.ts";
import { readJsonFile } from "../formats/json.ts";
import type { Checkpoint } from "../formats/types.ts";
import { type ChatTemplate, parseChatTemplate } from "./chat.ts";
import { Fields } from "./fields.ts";
import { ggufTokenizer } from "./gguf_tokenizer.ts";
import { jsonTokenizer } from "./json_tokenizer.ts";
import type { Tokenizer } from "./tokenizer.ts";

/** Files of tokenizers that transformers can turn into a tokenizer.json. */
const OLDER_FILES = ["tokenizer.model", "vocab.json", "merges.txt", "vocab.txt", "spiece.model"];

/** A checkpoint's tokenizer, or undefined if it has none. */
export async function loadTokenizer(checkpoint: Checkpoint): Promise<Tokenizer | undefined> {
  if (checkpoint.format === "gguf") return ggufTokenizer(checkpoint);
  const folder = checkpoint.path;
  const [file, config, specialTokens] = await Promise.all(
    ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
      .map((name) => readJsonFile(`${folder}/${name}`)),
  );
  if (!file) return await refuseOlderFiles(folder);
  return jsonTokenizer(
    new Fields(`${folder}/tokenizer.json`, file),
    new Fields(`${folder}/tokenizer_config.json`, { ...specialTokens, ...config }),
  );
}

async function refuseOlderFiles(folder: string): Promise<undefined> {
  const found = [];
  for (const name of OLDER_FILES) {
    if (await ifPresent(`${folder}/${name}`, Deno.stat)) found.push(name);
  }
  if (found.length === 0) return undefined;
  throw new TroodonError(
    "unsupported",
    `Cannot use the tokenizer of "${folder}": it has ${found.join(" and ")} but no ` +
      "tokenizer.json; write one with transformers: " +
      "AutoTokenizer.from_pretrained(folder).save_pretrained(folder)",
  );
}

/** A checkpoint's chat template, or undefined if it has none. */
export async function loadChatTemplate(checkpoint: Checkpoint): Promise<ChatTemplate | undefined> {
  const { path } = checkpoint;
  const source = checkpoint.format === "gguf"
    ? new Fields(path, Object.fromEntries(checkpoint.metadata))
      .optional("tokenizer.chat_template", "string")
    : await folderTemplate(path);
  return source ? await parseChatTemplate(source, `the chat template of "${path}"`) : undefined;
}

async function folderTemplate(folder: string): Promise<string | undefined> {
  const source = await ifPresent(`${folder}/chat_template.jinja`, Deno.readTextFile);
  if (source !== undefined) return source;
  for (const path of [`${folder}/tokenizer_config.json`, `${folder}/chat_template.json`]) {
    const file = new Fields(path, await readJsonFile(path) ?? {});
    const found = Array.isArray(file.values.chat_template)
      ? defaultTemplate(file)
      : file.optional("chat_template", "string");
    if (found) return found;
  }
}

function defaultTemplate(file: Fields): string {
  const templates = file.children("chat_template");
  const names = templates.map((template) => template.required("name", "string"));
  const chosen = templates[names.indexOf("default")];
  if (chosen) return chosen.required("template", "string");
  throw new TroodonError(
    "template",
    `Cannot choose a chat template in "${file.path}": found ${JSON.stringify(names)}, ` +
      'expected one named "default"; give the template to use',
  );
}

async function ifPresent<T>(
  path: string,
  read: (path: string) => Promise<T>,
): Promise<T | undefined> {
  try {
    return await read(path);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return undefined;
    throw systemError(`read "${path}"`, error);
  }
}
