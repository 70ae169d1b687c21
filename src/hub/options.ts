import type { Progress } from "../progress.ts";

export interface ResolveOptions {
  /** Called as each file downloads. */
  readonly onProgress?: (progress: Progress) => void;
  /** Stops a download. The next call carries on where it stopped. */
  readonly signal?: AbortSignal;
}

export interface DownloadOptions extends ResolveOptions {
  /** Whether files that are already in the snapshot are hashed again. */
  readonly verifyCached: boolean;
}
