// A Hugging Face hub on the loopback interface, with a second origin that serves LFS files.
import { createHash } from "node:crypto";
import { toBytes } from "./safetensors.ts";

const PAGE_ENTRIES = 4;

const digest = (algorithm, ...parts) =>
  parts.reduce((hash, part) => hash.update(part), createHash(algorithm)).digest("hex");

function describe(path, bytes) {
  const entry = {
    type: "file",
    path,
    size: bytes.length,
    oid: digest("sha1", `blob ${bytes.length}\0`, bytes),
  };
  if (!/\.(gguf|safetensors|bin)$/.test(path)) return entry;
  const lfs = { oid: digest("sha256", bytes), size: bytes.length, pointerSize: 130 };
  return { ...entry, oid: digest("sha1", lfs.oid), lfs };
}

export const refusal = (status, code) =>
  new Response(null, { status, headers: code ? { "x-error-code": code } : {} });

/** Answers a request for a file, or for the range of it that is asked for. */
function serveBytes(request, bytes, headers = {}) {
  const from = Number(request.headers.get("range")?.match(/^bytes=(\d+)-$/)?.[1] ?? 0);
  if (from === 0) return new Response(bytes, { headers });
  const range = `bytes ${from}-${bytes.length - 1}/${bytes.length}`;
  return new Response(bytes.subarray(from), {
    status: 206,
    headers: { ...headers, "content-range": range },
  });
}

export class MockHub {
  /** Every request so far: `{ path, headers, origin: "hub" | "storage" }`. */
  requests = [];
  /** A test may replace this to change any answer. `seen` is the request's entry in `requests`. */
  intercept = (_seen, response) => response;
  #revisions = new Map();
  #blobs = new Map();
  #servers;

  /** `tls` is `{ cert, key }` for HTTPS. */
  constructor(tls = undefined) {
    const serve = (origin, answer) =>
      Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {}, ...tls }, (request) => {
        const url = new URL(request.url);
        const seen = {
          origin,
          path: decodeURIComponent(url.pathname),
          headers: new Headers(request.headers),
        };
        this.requests.push(seen);
        return this.intercept(seen, answer(request, url));
      });
    this.#servers = [
      serve("hub", (request, url) => this.#answer(request, url)),
      serve(
        "storage",
        (request, url) => serveBytes(request, this.#blobs.get(url.pathname.slice(1))),
      ),
    ];
    [this.url, this.storageUrl] = this.#servers.map(({ addr }) =>
      `${tls ? "https" : "http"}://127.0.0.1:${addr.port}`
    );
  }

  /** Commits `{ path: bytes, text or JSON }` to a branch, and returns the commit id. */
  publish(repository, contents, branch = "main") {
    const files = Object.entries(contents).map(([path, content]) => {
      const bytes = toBytes(content), entry = describe(path, bytes);
      this.#blobs.set((entry.lfs ?? entry).oid, bytes);
      return entry;
    });
    const commit = digest("sha1", JSON.stringify(files));
    for (const revision of [branch, commit]) {
      this.#revisions.set(`${repository}@${revision}`, { commit, files });
    }
    return commit;
  }

  /** The paths of the files that have been asked for. */
  get downloads() {
    return this.requests.flatMap(({ path }) => path.match(/\/resolve\/\w+\/(.+)/)?.[1] ?? []);
  }

  async [Symbol.asyncDispose]() {
    await Promise.all(this.#servers.map((server) => server.shutdown()));
  }

  #answer(request, url) {
    const route = /^(?:\/api\/models)?\/([^/]+\/[^/]+)\/(revision|tree|resolve)\/([^/]+)\/?(.*)$/;
    const [, repository, action, revision, path] =
      url.pathname.match(route)?.map(decodeURIComponent) ?? [];
    if (!this.#revisions.has(`${repository}@main`)) return refusal(404, "RepoNotFound");
    const { commit, files } = this.#revisions.get(`${repository}@${revision}`) ?? {};
    if (!commit) return refusal(404, "RevisionNotFound");
    if (action === "revision") return Response.json({ id: repository, sha: commit });
    if (action === "tree") return listingPage(url, files);

    const file = files.find((file) => file.path === path);
    if (!file) return refusal(404, "EntryNotFound");
    const { oid } = file.lfs ?? file;
    const headers = {
      "x-repo-commit": commit,
      "x-linked-etag": `"${oid}"`,
      "x-linked-size": file.size,
    };
    if (!file.lfs) return serveBytes(request, this.#blobs.get(oid), headers);
    return new Response(null, {
      status: 302,
      headers: { ...headers, location: `${this.storageUrl}/${oid}?signature=secret` },
    });
  }
}

function listingPage(url, files) {
  const start = Number(url.searchParams.get("cursor")), end = start + PAGE_ENTRIES;
  url.searchParams.set("cursor", end);
  const headers = end < files.length ? { link: `<${url}>; rel="next"` } : {};
  return Response.json(files.slice(start, end), { headers });
}
