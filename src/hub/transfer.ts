import { quoted } from "../formats/files.ts";
import type { BlobFile } from "./blob_file.ts";
import type { HubConnection } from "./connection.ts";
import { downloadError, TransientError } from "./download_errors.ts";
import { fileUrl } from "./hub_api.ts";
import { withRetries } from "./retry.ts";

/** Fetches what `blob` lacks of one file, and leaves it sound. If the bytes are wrong, it is emptied. */
export async function transfer(
  hub: HubConnection,
  commit: string,
  path: string,
  blob: BlobFile,
  report: (done: number) => void,
): Promise<void> {
  const attempt = () => fetchRest(hub, commit, path, blob, report);
  // What an earlier run left may be damaged, so it does not count against the server.
  for (let rounds = blob.size > 0 ? 2 : 1; rounds > 0; rounds--) {
    report(Math.min(blob.size, blob.listed.size));
    await withRetries(attempt, hub.signal, () => blob.size);
    if (blob.isSound) return;
    await blob.clear();
  }
  throw downloadError(
    "network",
    hub.name,
    `${quoted(path)} does not match the hash that the hub lists for it; ` +
      "try again, and check whether a proxy alters downloads",
  );
}

async function fetchRest(
  hub: HubConnection,
  commit: string,
  path: string,
  blob: BlobFile,
  report: (done: number) => void,
): Promise<void> {
  const total = blob.listed.size;
  if (blob.size >= total) return;
  // Ranges count the bytes as sent, so they must not be compressed.
  const headers = new Headers({ "accept-encoding": "identity" });
  if (blob.size > 0) headers.set("range", `bytes=${blob.size}-`);

  await hub.get(fileUrl(hub, commit, path), headers, async (reply) => {
    if (reply.status !== 206) await blob.clear(); // The server sends the file from its start.
    else if (!reply.headers.get("content-range")?.startsWith(`bytes ${blob.size}-`)) {
      await blob.clear();
      throw new TransientError(hub.name, `the wrong part of ${quoted(path)} came; try again`);
    }
    for await (const chunk of reply.body) {
      await blob.append(chunk);
      if (blob.size > total) return;
      report(blob.size);
    }
  });
  if (blob.size < total) {
    const why = `${quoted(path)} ended after ${blob.size} of ${total} bytes; try again`;
    throw new TransientError(hub.name, why);
  }
}
