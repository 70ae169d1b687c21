import type { SlowOptions } from "../progress.ts";

export interface DownloadOptions extends SlowOptions {
  /** Whether files that are already in the snapshot are hashed again. */
  readonly verifyCached: boolean;
}
