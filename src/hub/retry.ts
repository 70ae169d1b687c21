import { throwIfAborted } from "../errors.ts";
import { TransientError } from "./download_errors.ts";

const RETRY_DELAYS_MS = [0, 250, 1000];

/** Waits, or throws as soon as `signal` fires. */
export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  throwIfAborted(signal);
  const { promise, resolve } = Promise.withResolvers<unknown>();
  const timer = setTimeout(resolve, ms);
  signal?.addEventListener("abort", resolve);
  await promise;
  clearTimeout(timer);
  signal?.removeEventListener("abort", resolve);
  throwIfAborted(signal);
}

/**
 * Repeats `attempt` after a {@link TransientError}. The count of failures starts again whenever
 * `progress` reaches a new height, so a long download survives any number of cuts.
 */
export async function withRetries<T>(
  attempt: () => Promise<T>,
  signal: AbortSignal | undefined,
  progress: () => number = () => 0,
): Promise<T> {
  for (let failures = 0, best = progress();; failures++) {
    try {
      return await attempt();
    } catch (error) {
      if (progress() > best) [failures, best] = [0, progress()];
      if (!(error instanceof TransientError) || failures === RETRY_DELAYS_MS.length) throw error;
    }
    await pause(RETRY_DELAYS_MS[failures], signal);
  }
}
