// The models that travel with the package. A package can carry data only as text, and weights are
// read from files, so each is unpacked into Troodon's cache when it is first used.
import { troodonCacheFolder } from "../environment.ts";
import { systemError } from "../errors.ts";
import { replaceFile, statIfPresent } from "../formats/files.ts";

const BUNDLED: Readonly<Record<string, () => Promise<{ default: string }>>> = {
  "bytegpt-demo": () => import("../../models/bytegpt-demo.base64.txt", { with: { type: "text" } }),
  "clm-demo": () => import("../../models/clm-demo.base64.txt", { with: { type: "text" } }),
  "ternary-mini": () => import("../../models/ternary-mini.base64.txt", { with: { type: "text" } }),
};

export const BUNDLED_MODELS: readonly string[] = Object.keys(BUNDLED);

/** BERT's uncased vocabulary, which ternlight files use but do not hold. */
export async function wordPieceVocabulary(): Promise<string[]> {
  const file = await import("../../models/wordpiece-vocabulary.txt", { with: { type: "text" } });
  return file.default.trimEnd().split(/\r?\n/);
}

/** The path of one of {@link BUNDLED_MODELS}. */
export async function unpackBundledModel(name: string): Promise<string> {
  return await unpack(name, Uint8Array.fromBase64((await BUNDLED[name]()).default));
}

/** The path of a file in the cache that holds these bytes. */
export async function unpack(name: string, bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes), 0, 10).toHex();
  const folder = troodonCacheFolder();
  const path = `${folder}/${name}-${digest}.bin`;
  if (statIfPresent(path)?.size === bytes.length) return path;
  try {
    await Deno.mkdir(folder, { recursive: true });
    await replaceFile(path, (temporary) => Deno.writeFile(temporary, bytes));
  } catch (error) {
    throw systemError(`unpack "${name}" into "${folder}" (TROODON_CACHE moves it)`, error);
  }
  return path;
}
