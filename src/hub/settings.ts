// The variables of Hugging Face's own clients, with the same meanings.
import { environment, userCacheFolder } from "../environment.ts";

/** Expands a leading `~`, which no shell has done for a quoted string or an `.env` file. */
export function expandHome(path: string): string {
  if (!/^~($|[\\/])/.test(path)) return path;
  return (environment(Deno.build.os === "windows" ? "USERPROFILE" : "HOME") ?? "~") + path.slice(1);
}

function homeFolder(): string {
  return environment("HF_HOME") ?? `${userCacheFolder()}/huggingface`;
}

export function cacheFolder(): string {
  const chosen = environment("HF_HUB_CACHE") ?? environment("HUGGINGFACE_HUB_CACHE");
  return expandHome(chosen ?? `${homeFolder()}/hub`);
}

/** Where `hf auth login` keeps the token. */
export function tokenFile(): string {
  return expandHome(environment("HF_TOKEN_PATH") ?? `${homeFolder()}/token`);
}

export function isOffline(): boolean {
  return /^(1|on|yes|true)$/i.test(environment("HF_HUB_OFFLINE") ?? "");
}
