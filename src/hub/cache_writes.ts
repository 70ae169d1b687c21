// Changes to the cache. Each is atomic, since other processes read it meanwhile.
import { replaceFile, splitPath } from "../formats/files.ts";
import { pause } from "./retry.ts";

const LOCK_POLL_MS = 100;

async function makeParent(path: string): Promise<void> {
  await Deno.mkdir(splitPath(path).folder, { recursive: true });
}

export async function writeText(path: string, text: string): Promise<void> {
  await makeParent(path);
  await replaceFile(path, (temporary) => Deno.writeTextFile(temporary, text));
}

/** Takes the lock that `huggingface_hub` takes. It ends with the file's closing or the process. */
export async function lock(
  path: string,
  signal: AbortSignal | undefined,
  onWait: () => void,
): Promise<Disposable> {
  await makeParent(path);
  const file = await Deno.open(path, { write: true, create: true });
  try {
    while (!await file.tryLock(true)) {
      onWait();
      await pause(LOCK_POLL_MS, signal);
    }
    return file;
  } catch (error) {
    file.close();
    throw error;
  }
}

/**
 * Puts a blob in a snapshot, `depth` folders below the repository's own. Links are refused on
 * Windows, on FAT and under a scoped `--allow-write`; there, as `huggingface_hub` does, a new blob
 * is moved, and one that other snapshots may use is copied.
 */
export async function placeBlob(
  blob: string,
  path: string,
  { depth, isNew }: { depth: number; isNew: boolean },
): Promise<void> {
  const target = `${"../".repeat(depth)}blobs/${splitPath(blob).name}`;
  await makeParent(path);
  await replaceFile(path, async (temporary) => {
    try {
      await Deno.symlink(target, temporary, { type: "file" });
    } catch {
      await (isNew ? Deno.rename(blob, temporary) : Deno.copyFile(blob, temporary));
    }
  });
}
