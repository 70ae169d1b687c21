import { assertEquals, assertMatch, assertRejects } from "@std/assert";
import { TroodonError } from "../../src/errors.ts";
import { loadTokenizer } from "../../src/text/load.ts";
import { temporaryFolder } from "../support/extras.ts";
import data from "../fixtures/text/recorded.json" with { type: "json" };

// deno-lint-ignore no-explicit-any
export type Loose = any;

export const recorded: Loose = data;
export const CONFIG = { bos_token: "<s>", eos_token: { content: "</s>" } };
/** The recorded vocabularies begin with their control tokens. */
export const CONTROLS = [
  "<unk>",
  "<s>",
  "</s>",
  "<|end|>",
  "<|system|>",
  "<|user|>",
  "<|assistant|>",
];

export const parseIds = (line: string) => line.split(" ").filter(Boolean).map(Number);

/** A fresh copy of the tokenizer.json of a recorded kind. */
export function tokenizerFile(kind: string): Loose {
  const { file, base } = recorded.kinds[kind];
  return structuredClone({ ...file, model: { ...file.model, ...recorded.bases[base] } });
}

/** Calls `load` on a folder of files. What is not text or bytes is written as JSON. */
export async function fromFolder<T>(files: Record<string, unknown>, load: (folder: Loose) => T) {
  using folder = temporaryFolder();
  for (const [name, content] of Object.entries(files)) {
    const path = `${folder.path}/${name}`;
    if (content instanceof Uint8Array) Deno.writeFileSync(path, content);
    else {Deno.writeTextFileSync(
        path,
        typeof content === "string" ? content : JSON.stringify(content),
      );}
  }
  return await load({
    format: "safetensors",
    path: folder.path,
    config: files["config.json"] ?? {},
  });
}

export async function fromFile(file: unknown, config: unknown = CONFIG) {
  const files = { "tokenizer.json": file, "tokenizer_config.json": config };
  return (await fromFolder(files, loadTokenizer))!;
}

export const tiny = (kind: string, config?: unknown) => fromFile(tokenizerFile(kind), config);

/** The `tokenizer.ggml.*` values of a recorded kind, or of the recorded SentencePiece model. */
export function ggufValues(kind: string): Loose {
  if (kind === "sentencepiece") {
    const { tokens, scores, token_type } = structuredClone(recorded.sentencepiece);
    return { model: "llama", tokens, scores: Float32Array.from(scores), token_type };
  }
  const { model, added_tokens } = tokenizerFile(kind);
  const tokens: string[] = [];
  for (const [text, id] of Object.entries<number>(model.vocab)) tokens[id] = text;
  const types = tokens.map(() => 1);
  for (const { id, content, special } of added_tokens) {
    [tokens[id], types[id]] = [content, special ? 3 : 4];
  }
  return {
    model: kind === "gemma" ? "gemma4" : "gpt2",
    pre: kind,
    tokens,
    token_type: Int32Array.from(types),
    merges: model.merges.map((pair: string[]) => pair.join(" ")),
    bos_token_id: 1,
    eos_token_id: 2,
  };
}

export function gguf(values: Record<string, unknown>, others: Record<string, unknown> = {}): Loose {
  const entries = Object.entries(values).filter(([, value]) => value !== undefined)
    .map(([key, value]) => [`tokenizer.ggml.${key}`, value] as const);
  return {
    format: "gguf",
    path: "tiny.gguf",
    metadata: new Map([...entries, ...Object.entries(others)]),
  };
}

export function tinyGguf(kind: string, changes = {}, others = {}) {
  return loadTokenizer(gguf({ ...ggufValues(kind), ...changes }, others))!;
}

export async function assertFails(action: () => unknown, code: string, message: RegExp) {
  const error = await assertRejects(async () => await action(), TroodonError);
  assertMatch(error.message, message);
  assertEquals(error.code, code, error.message);
}
