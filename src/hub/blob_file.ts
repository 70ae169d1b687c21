import { createHash, type Hash } from "node:crypto";
import { throwIfAborted } from "../errors.ts";
import { writeAll } from "../formats/files.ts";
import { contentHash, type ListedFile } from "./listing.ts";

/** A local copy of a listed file, whole or in part, with a running hash of what it holds. */
export class BlobFile {
  readonly #file: Deno.FsFile;
  #hash: Hash;
  #size = 0;

  private constructor(readonly listed: ListedFile, file: Deno.FsFile) {
    this.#file = file;
    this.#hash = startHash(listed);
  }

  /** Opens a file and hashes what is in it. */
  static async open(
    path: string,
    listed: ListedFile,
    mode: "read" | "append",
    signal: AbortSignal | undefined,
  ): Promise<BlobFile> {
    const write = mode === "append";
    const file = await Deno.open(path, { read: true, write, create: write });
    const blob = new BlobFile(listed, file);
    try {
      const buffer = new Uint8Array(2 ** 20);
      for (let count; (count = await file.read(buffer)) !== null;) {
        throwIfAborted(signal);
        blob.#count(buffer.subarray(0, count));
      }
      return blob;
    } catch (error) {
      file.close();
      throw error;
    }
  }

  get size(): number {
    return this.#size;
  }

  /** Whether it holds exactly what the hub listed. */
  get isSound(): boolean {
    return this.#size === this.listed.size &&
      this.#hash.copy().digest("hex") === contentHash(this.listed);
  }

  async append(bytes: Uint8Array): Promise<void> {
    const writing = writeAll(this.#file, bytes);
    this.#count(bytes);
    await writing;
  }

  async clear(): Promise<void> {
    await this.#file.truncate(0);
    await this.#file.seek(0, Deno.SeekMode.Start);
    this.#hash = startHash(this.listed);
    this.#size = 0;
  }

  /** Makes sure that the bytes are on the disk before the file gets a name that vouches for them. */
  sync(): Promise<void> {
    return this.#file.syncData();
  }

  [Symbol.dispose](): void {
    this.#file.close();
  }

  #count(bytes: Uint8Array): void {
    this.#hash.update(bytes);
    this.#size += bytes.length;
  }
}

function startHash(file: ListedFile): Hash {
  return file.lfs_sha256 ? createHash("sha256") : createHash("sha1").update(`blob ${file.size}\0`);
}
