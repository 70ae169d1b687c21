import { environment } from "../environment.ts";
import { abortError, systemError, TroodonError } from "../errors.ts";
import { readTextIfPresent } from "./cache.ts";
import { extraCertificates } from "./certificates.ts";
import { connectionError, downloadError, statusError } from "./download_errors.ts";
import type { HubName } from "./hub_name.ts";
import { tokenFile } from "./settings.ts";

const MAX_REDIRECTS = 10;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];

/** A successful answer. Its body can be read once, and times out if it stalls. */
export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  readonly body: AsyncIterable<Uint8Array>;
}

/** HTTP to the hub on behalf of one model. Deno itself applies the proxy variables. */
export class HubConnection {
  readonly endpoint: URL = readEndpoint();
  readonly #token = readToken();
  readonly #stallSeconds = readStallSeconds();
  readonly #client: Deno.HttpClient;

  private constructor(
    readonly name: HubName,
    readonly signal: AbortSignal | undefined,
    caCerts: string[],
  ) {
    try {
      this.#client = Deno.createHttpClient({ caCerts });
    } catch (error) {
      throw systemError("use the certificates and proxies that are set", error);
    }
  }

  static async open(name: HubName, signal: AbortSignal | undefined): Promise<HubConnection> {
    return new HubConnection(name, signal, await extraCertificates());
  }

  /** Makes one GET request, follows its redirects and hands the reply to `use`. */
  async get<T>(url: URL, headers: HeadersInit, use: (reply: Reply) => Promise<T>): Promise<T> {
    const request = new AbortController();
    try {
      for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const response = await this.#send(url, headers, request);
        if (response.ok) {
          const body = this.#chunks(response, url, request);
          return await use({ status: response.status, headers: response.headers, body });
        }
        await response.body?.cancel().catch(() => {}); // The status says all that is needed.
        const location = response.headers.get("location");
        if (!location || !REDIRECT_STATUSES.includes(response.status)) {
          const fromHub = url.origin === this.endpoint.origin;
          throw statusError(this.name, response, { url, fromHub, hasToken: !!this.#token });
        }
        url = this.follow(location, url);
      }
      throw downloadError("network", this.name, `${url.host} redirects without end; try later`);
    } finally {
      request.abort(); // Drops whatever `use` left unread.
    }
  }

  /** The address that a reply from `base` points to. It must be no less secure than `base`. */
  follow(location: string, base: URL): URL {
    const url = URL.parse(location, base);
    if (url && (url.protocol === "https:" || url.protocol === base.protocol)) return url;
    throw downloadError(
      "network",
      this.name,
      `${base.host} points to an address that is not HTTPS; check HF_ENDPOINT`,
    );
  }

  [Symbol.dispose](): void {
    this.#client.close();
  }

  #send(url: URL, extra: HeadersInit, request: AbortController): Promise<Response> {
    const headers = new Headers(extra);
    headers.set("user-agent", "troodon");
    if (this.#token && url.origin === this.endpoint.origin) {
      headers.set("authorization", `Bearer ${this.#token}`);
    }
    const signal = this.signal ? AbortSignal.any([this.signal, request.signal]) : request.signal;
    const client = this.#client;
    return this.#wait(
      url,
      request,
      () => fetch(url, { headers, signal, client, redirect: "manual" }),
    );
  }

  async *#chunks(
    response: Response,
    url: URL,
    request: AbortController,
  ): AsyncGenerator<Uint8Array> {
    const reader = response.body?.getReader();
    while (reader) {
      const { value } = await this.#wait(url, request, () => reader.read());
      if (!value) return;
      yield value;
    }
  }

  /** Waits on the network, but not for ever, and names what went wrong. */
  async #wait<T>(url: URL, request: AbortController, step: () => Promise<T>): Promise<T> {
    const stall = () => request.abort(new Error(`nothing came for ${this.#stallSeconds} s`));
    const timer = setTimeout(stall, this.#stallSeconds * 1000);
    try {
      return await step();
    } catch (error) {
      throw this.signal?.aborted ? abortError(this.signal) : connectionError(this.name, url, error);
    } finally {
      clearTimeout(timer);
    }
  }
}

function readEndpoint(): URL {
  const text = environment("HF_ENDPOINT") ?? "https://huggingface.co";
  const url = URL.parse(text.replace(/\/*$/, "/"));
  if (url && /^https?:$/.test(url.protocol)) return url;
  throw new TroodonError(
    "invalid_argument",
    `Cannot use HF_ENDPOINT: it is "${text}", expected an address such as https://huggingface.co`,
  );
}

function readToken(): string | undefined {
  const token = (environment("HF_TOKEN") ?? readTextIfPresent(tokenFile()))?.trim();
  if (!token || /^[!-~]+$/.test(token)) return token;
  throw new TroodonError(
    "invalid_argument",
    "Cannot use the Hugging Face token: it has a space or a character outside ASCII; " +
      "correct HF_TOKEN or the token file",
  );
}

function readStallSeconds(): number {
  const text = environment("HF_HUB_DOWNLOAD_TIMEOUT") ?? "10";
  // A timer of more than 24 days would fire at once.
  if (Number(text) > 0) return Math.min(Number(text), 86_400);
  throw new TroodonError(
    "invalid_argument",
    `Cannot use HF_HUB_DOWNLOAD_TIMEOUT: it is "${text}", expected a number of seconds`,
  );
}
