import { temporaryFolder } from "../support/extras.ts";
import { jsonFrom } from "../formats/support.ts";
import { MockHub } from "../support/mock_hub.ts";
import { safetensorsBytes } from "../support/safetensors.ts";

export const WEIGHTS = safetensorsBytes({
  w: { data: Float32Array.from({ length: 50_000 }, (_, i) => i) },
});

export const MODEL = {
  "config.json": { model_type: "llama" },
  "generation_config.json": { eos_token_id: 2 },
  "tokenizer_config.json": { chat_template: "{{ messages }}" },
  "tokenizer.json": { version: "1.0" },
  "model.safetensors": WEIGHTS,
};

/**
 * A mock hub that serves `files` as `a/b`, an empty home folder, and an environment of only `env`.
 * Test files may share a process, so `Deno.env.get` is replaced instead of variables being set.
 */
export function hubWorld(files = MODEL, tls = undefined) {
  const stack = new AsyncDisposableStack();
  const home = stack.use(temporaryFolder()).path, hub = stack.use(new MockHub(tls));
  const env = { HOME: home, HF_ENDPOINT: hub.url };
  const { get } = Deno.env;
  Deno.env.get = (name) => env[name];
  stack.defer(() => void (Deno.env.get = get));
  const commit = hub.publish("a/b", files),
    repository = `${home}/.cache/huggingface/hub/models--a--b`;
  return {
    hub,
    env,
    home,
    commit,
    repository,
    snapshot: `${repository}/snapshots/${commit}`,
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

/** Resolves `a/b` in a process of its own, which gives `{ path }` or `{ code, message }`. */
export function resolveInProcess({ env }, { flags = ["-A"], launcher = [] } = {}) {
  const script = new URL("resolve_script.ts", import.meta.url).href;
  const [program, ...args] = [
    ...launcher,
    Deno.execPath(),
    "run",
    "--no-prompt",
    "--no-config",
    ...flags,
    script,
  ];
  return jsonFrom(program, args, { env: { ...env, DENO_NO_UPDATE_CHECK: "1" }, clearEnv: true });
}

/** A response that sends the first `count` bytes of another, and then breaks off or stalls. */
export async function interrupted(response, count, ending = "cut") {
  const bytes = await response.bytes();
  if (bytes.length <= count) return new Response(bytes, response);
  let timer;
  const body = new ReadableStream({
    start(controller) {
      controller.enqueue(bytes.subarray(0, count));
      if (ending === "cut") timer = setTimeout(() => controller.close(), 20);
    },
    cancel: () => clearTimeout(timer),
  });
  const headers = new Headers(response.headers);
  headers.set("content-length", bytes.length);
  return new Response(body, { status: response.status, headers });
}

/** The `Range` header of each request for an LFS file. */
export function rangesAsked(hub) {
  return hub.requests.filter(({ origin }) => origin === "storage").map(({ headers }) =>
    headers.get("range")
  );
}
