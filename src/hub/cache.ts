import { systemError, TroodonError } from "../errors.ts";
import { isAbsence, listFolder, quoted, statIfPresent } from "../formats/files.ts";
import { type HubName, staysInside } from "./hub_name.ts";
import { contentHash, isGitId, type ListedFile, type Listing, listingFromJson } from "./listing.ts";
import { cacheFolder } from "./settings.ts";

/** One repository's part of the Hugging Face cache: where things go, and what is there. */
export class RepositoryCache {
  readonly root: string = cacheFolder();
  readonly #folderName: string;

  constructor(readonly name: HubName) {
    this.#folderName = `models--${name.repository.replace("/", "--")}`;
  }

  get folder(): string {
    return `${this.root}/${this.#folderName}`;
  }

  get refPath(): string {
    return `${this.folder}/refs/${this.name.revision}`;
  }

  treePath(commit: string): string {
    return `${this.folder}/trees/${commit}.json`;
  }

  blobPath(file: ListedFile): string {
    return `${this.folder}/blobs/${contentHash(file)}`;
  }

  lockPath(file: ListedFile): string {
    return `${this.root}/.locks/${this.#folderName}/${contentHash(file)}.lock`;
  }

  snapshotFolder(commit: string): string {
    return `${this.folder}/snapshots/${commit}`;
  }

  /** Where a file of the repository goes. Its `path` comes from the server, so it is checked. */
  snapshotPath(commit: string, path: string): string {
    if (staysInside(path)) return `${this.snapshotFolder(commit)}/${path}`;
    throw new TroodonError(
      "invalid_file",
      `Cannot download "${this.name.text}": the file name ${quoted(path)} leads out of the cache`,
    );
  }

  /** The commit that the revision stood for when it was last downloaded. */
  commit(): string | undefined {
    if (isGitId(this.name.revision)) return this.name.revision;
    const commit = readTextIfPresent(this.refPath)?.trim();
    return isGitId(commit) ? commit : undefined;
  }

  /** The hub's listing of a commit, if a sound one is kept. */
  listing(commit: string): Listing | undefined {
    const text = readTextIfPresent(this.treePath(commit));
    try {
      return listingFromJson(JSON.parse(text ?? "null"));
    } catch {
      return undefined; // The next download writes it again.
    }
  }

  /** Whether a snapshot has a file. Only LFS files must keep their size, as people edit configs. */
  has(commit: string, path: string, file?: ListedFile): boolean {
    const size = statIfPresent(this.snapshotPath(commit, path))?.size;
    return size !== undefined && (!file?.lfs_sha256 || size === file.size);
  }

  /** Whether `huggingface_hub` asked for a file and noted that the commit has none. */
  isKnownAbsent(commit: string, path: string): boolean {
    return statIfPresent(`${this.folder}/.no_exist/${commit}/${path}`) !== undefined;
  }

  /** The paths of the files in a snapshot. */
  files(commit: string): string[] {
    const folder = this.snapshotFolder(commit);
    return statIfPresent(folder) ? filesUnder(folder) : [];
  }
}

function filesUnder(folder: string): string[] {
  return listFolder(folder).flatMap((name) => {
    const info = statIfPresent(`${folder}/${name}`);
    if (!info?.isDirectory) return info ? [name] : [];
    return filesUnder(`${folder}/${name}`).map((path) => `${name}/${path}`);
  });
}

/** A small file's text, or undefined if there is no such file. */
export function readTextIfPresent(path: string): string | undefined {
  try {
    return Deno.readTextFileSync(path);
  } catch (error) {
    if (isAbsence(error)) return undefined;
    throw systemError(`read "${path}"`, error);
  }
}
