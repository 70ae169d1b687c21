import type { TroodonError } from "../errors.ts";
import { invalidFile, type OpenFile, quoted } from "./files.ts";

/** What to do about weights that only PyTorch can read. */
export const PICKLE_ADVICE = "use the model's safetensors or GGUF release, or convert it to one";

/** Files that people mistake for models, by how they begin. */
const LOOKALIKES: readonly (readonly [RegExp, string])[] = [
  [/^$/, "it is empty; download it again"],
  [
    /^(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)/i,
    "it is an HTML page; download the file itself, not the page that shows it",
  ],
  [/^version https:\/\/git-lfs/, 'it is a Git LFS pointer; run "git lfs pull" to get the file'],
  // deno-lint-ignore no-control-regex
  [/^PK\x03\x04/, `it is a zip archive, such as PyTorch's pickled checkpoints; ${PICKLE_ADVICE}`],
  // deno-lint-ignore no-control-regex
  [/^\x80[\x02-\x05]/, `it is a Python pickle, which could run any code; ${PICKLE_ADVICE}`],
  [/^(lmgg|fmgg|tjgg|algg)/, "it is in the old GGML format; use the model's GGUF release"],
  [/^\0{16}/, "it begins with zeros, as an unfinished download does; download it again"],
];

const HEAD_BYTES = 64;

/** The model format that a file's first bytes announce, if any. */
export function identify(file: OpenFile): "gguf" | "safetensors" | undefined {
  const head = String.fromCharCode(...file.read(0, HEAD_BYTES));
  if (head.startsWith("GGUF")) return "gguf";
  // Safetensors has no magic number, only a 64-bit length and then a JSON object.
  if (/^.{8}\{\s*["}]|^.{4}\0{4}\s*\{/s.test(head)) return "safetensors";
}

/** The error for a file that is a well-known kind of mistake, or undefined. */
export function lookalikeError(path: string, bytes: Uint8Array): TroodonError | undefined {
  const head = String.fromCharCode(...bytes.subarray(0, HEAD_BYTES));
  const match = LOOKALIKES.find(([pattern]) => pattern.test(head));
  return match && invalidFile(path, match[1]);
}

/** The error for a file that is not in the `expected` format. It says what the file is instead. */
export function foreignFile(file: OpenFile, expected: string): TroodonError {
  const format = identify(file);
  if (format) return invalidFile(file.path, `it is a ${format} file, expected ${expected}`);
  const head = file.read(0, HEAD_BYTES);
  return lookalikeError(file.path, head) ??
    invalidFile(file.path, `it begins with ${describe(head)}, expected ${expected}`);
}

/** Text is shown as text: a failed download often saves the server's complaint. */
function describe(head: Uint8Array): string {
  const text = String.fromCharCode(...head);
  if (/^[ -~\t\r\n]+$/.test(text)) return `the text ${quoted(text)}`;
  const bytes = Array.from(head.subarray(0, 8), (byte) => byte.toString(16).padStart(2, "0"));
  return `the bytes ${bytes.join(" ")}`;
}
