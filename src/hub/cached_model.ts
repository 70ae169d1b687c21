import { TroodonError } from "../errors.ts";
import { readJsonFile } from "../formats/json.ts";
import type { RepositoryCache } from "./cache.ts";
import { checkpointPath, selectFiles, shardsOf } from "./selection.ts";

/** What the cache has of a model. */
export type CachedModel =
  | { readonly state: "complete"; readonly path: string }
  /** It has all that a model must have, but only the hub knows whether there is more. */
  | { readonly state: "unconfirmed"; readonly path: string }
  | { readonly state: "incomplete"; readonly why: string };

/** Looks a model up without the network. */
export function findCachedModel(cache: RepositoryCache): CachedModel {
  const commit = cache.commit();
  if (!commit) return { state: "incomplete", why: "it is not there" };
  // Other programs fill the cache file by file and may keep no listing.
  const listing = cache.listing(commit);
  const selection = selectFiles(cache.name, listing ? [...listing.keys()] : cache.files(commit));
  if (selection instanceof TroodonError) {
    return { state: "incomplete", why: `it has no ${cache.name.tag ?? "config or"} weights` };
  }
  const folder = cache.snapshotFolder(commit), path = checkpointPath(selection, folder);
  const missing = [...selection.files, ...shardsOf(selection, folder)]
    .filter((file) => !cache.has(commit, file, listing?.get(file)));
  if (!listing && !selection.file && !hasTokenizer(selection.files)) missing.push("tokenizer.json");
  if (missing.length > 0) return { state: "incomplete", why: `it lacks ${missing.join(", ")}` };

  const confirmed = listing ||
    (selection.file ? cache.name.tag : settingsAreAccountedFor(cache, commit));
  return { state: confirmed ? "complete" : "unconfirmed", path };
}

function hasTokenizer(files: readonly string[]): boolean {
  return [["tokenizer.json"], ["tokenizer.model"], ["vocab.txt"], ["vocab.json", "merges.txt"]]
    .some((set) => set.every((file) => files.includes(file)));
}

/** Whether each optional file that changes a model's answers is either there or known not to be. */
function settingsAreAccountedFor(cache: RepositoryCache, commit: string): boolean {
  const isKnown = (file: string) => cache.has(commit, file) || cache.isKnownAbsent(commit, file);
  if (!["tokenizer.json", "tokenizer_config.json", "generation_config.json"].every(isKnown)) {
    return false;
  }
  // transformers alone fetches none of the files that say how an encoder's vectors are pooled.
  const type = readJsonFile(cache.snapshotPath(commit, "config.json"))?.model_type;
  if (type === "bert") return false;
  if (isKnown("chat_template.jinja")) return true;
  const settings = readJsonFile(cache.snapshotPath(commit, "tokenizer_config.json"));
  return settings?.chat_template !== undefined;
}
