/** How far a slow part of loading a model has come. */
export interface Progress {
  /** Downloading a file, compiling the native library, or reading the weights. */
  readonly stage: "download" | "build" | "load";
  /** The file, library or model that is being worked on. */
  readonly name: string;
  /** Bytes so far, or source files while building. */
  readonly done: number;
  /** The value of `done` at the end of this stage. */
  readonly total: number;
}

/** What every slow call accepts. */
export interface SlowOptions {
  /** Called as the work goes on. */
  readonly onProgress?: (progress: Progress) => void;
  /** Stops the work, which then fails with the code `aborted`. */
  readonly signal?: AbortSignal;
}
