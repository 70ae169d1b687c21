import { type ErrorCode, messageOf, systemError, TroodonError } from "../errors.ts";
import type { HubName } from "./hub_name.ts";

function message(name: HubName, why: string): string {
  return `Cannot download "${name.text}": ${why}`;
}

export function downloadError(
  code: ErrorCode,
  name: HubName,
  why: string,
  options?: ErrorOptions,
): TroodonError {
  return new TroodonError(code, message(name, why), options);
}

/** A network failure that may not happen again. */
export class TransientError extends TroodonError {
  constructor(name: HubName, why: string, options?: ErrorOptions) {
    super("network", message(name, why), options);
  }
}

export function gatedError(name: HubName): TroodonError {
  return downloadError(
    "permission_denied",
    name,
    `the model is gated; accept its terms at https://huggingface.co/${name.repository} ` +
      "and set HF_TOKEN to a token of that account",
  );
}

/** The error for a request that got no answer, or only part of one. */
export function connectionError(name: HubName, url: URL, cause: unknown): TroodonError {
  if (cause instanceof Deno.errors.NotCapable) return systemError(`download "${name.text}"`, cause);
  // Deno quotes the whole address, which after a redirect is long and holds a signature.
  const detail = messageOf(cause instanceof Error && cause.cause || cause)
    .replace(/^error sending request.*? for .*?\): (client error \(\w+\): )?/, "");
  if (/certificate/i.test(detail)) {
    const why = `the certificate of ${url.host} is not trusted (${detail}); ` +
      "if a proxy or mirror signs it, set SSL_CERT_FILE to that authority's certificate";
    return downloadError("network", name, why, { cause });
  }
  const why = `the connection to ${url.host} failed (${detail}); ` +
    "check the network and HTTPS_PROXY, then try again";
  return new TransientError(name, why, { cause });
}

/** The error for an answer that is neither a success nor a redirect. */
export function statusError(
  name: HubName,
  { status, headers }: Response,
  { url, fromHub, hasToken }: { url: URL; fromHub: boolean; hasToken: boolean },
): TroodonError {
  const answer = `${url.host} answered HTTP ${status}`;
  if (status === 408 || status === 429 || status >= 500) {
    return new TransientError(name, `${answer}; try again later`);
  }
  if (!fromHub || ![401, 403, 404].includes(status)) {
    return downloadError("network", name, `${answer}; check HF_ENDPOINT and HTTPS_PROXY`);
  }
  const reason = headers.get("x-error-code");
  if (reason === "GatedRepo") return gatedError(name);
  if (reason === "RevisionNotFound") {
    const why = `it has no revision "${name.revision}"; name a branch, a tag or a commit`;
    return downloadError("not_found", name, why);
  }
  // The hub answers a stranger with 401 whether a model is private or does not exist.
  if (status === 404 || reason === "RepoNotFound" || (status === 401 && !hasToken)) {
    const why = `it was not found, or is private (${answer}); check the name, or set HF_TOKEN`;
    return downloadError("not_found", name, why);
  }
  const why = `access was refused (${answer}); if the model is gated or private, ` +
    "set HF_TOKEN to a valid token of an account that may read it";
  return downloadError("permission_denied", name, why);
}
