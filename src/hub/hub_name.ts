/** A model on the hub, as in `owner/name:Q4_K_M@main`. */
export interface HubName {
  /** What the user typed, for messages. */
  readonly text: string;
  /** `owner/name`. */
  readonly repository: string;
  /** A branch, a git tag or a commit id. */
  readonly revision: string;
  /** Chooses among a repository's model files. */
  readonly tag?: string;
}

const HOST = /^(https:\/\/)?(hf|huggingface)\.co\//;
const NAME = /^(\w[\w.-]*\/\w[\w.-]*)(?::([^\s:@]+))?(?:@([\w.+/-]+))?(?::([^\s:@]+))?$/;
const FILE_EXTENSION = /\.(gguf|safetensors|bin|clm|wasm|pt|pth|onnx|json)$/i;

/** The parts of a hub name, or undefined for anything else, such as a path. */
export function parseHubName(text: string): HubName | undefined {
  const match = text.replace(HOST, "").match(NAME);
  if (!match) return undefined;
  const [, repository, tagBefore, revision = "main", tagAfter] = match;
  const isFile = FILE_EXTENSION.test(repository) && !HOST.test(text);
  // The hub forbids both, and "--" stands for the slash in the cache's folder names.
  const isForbidden = /--|\.\./.test(repository);
  if (isFile || isForbidden || !staysInside(revision) || (tagBefore && tagAfter)) return undefined;
  const tag = tagBefore ?? tagAfter;
  // Ollama shows a name without a tag as `:latest`.
  return { text, repository, revision, tag: tag === "latest" ? undefined : tag };
}

const SPECIAL_CHARACTERS = Deno.build.os === "windows" ? /[\0\\:]/ : /\0/;

/** Whether a relative path, joined to any folder, names something inside that folder. */
export function staysInside(path: string): boolean {
  return !SPECIAL_CHARACTERS.test(path) && path.split("/").every((part) => !/^[. ]*$/.test(part));
}
