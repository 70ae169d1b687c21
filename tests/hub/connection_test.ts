import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { resolveModel } from "../../src/hub/resolve.ts";
import { assertRefused } from "../formats/support.ts";
import { notInstalled, temporaryFolder, testUnless } from "../support/extras.ts";
import { utf8 } from "../support/gguf.ts";
import { refusal } from "../support/mock_hub.ts";
import { writeFiles } from "../support/safetensors.ts";
import { hubWorld, MODEL, resolveInProcess } from "./support.ts";

const redirect = (location) => new Response(null, { status: 307, headers: { location } });

function tokensSeen({ hub }) {
  return [
    ...new Set(
      hub.requests.map(({ origin, headers }) => `${origin} ${headers.get("authorization")}`),
    ),
  ];
}

Deno.test("the token goes to the hub and not to the origin it redirects to", async () => {
  for (
    const [variable, expected] of [[undefined, "from_file"], ["from_variable", "from_variable"]]
  ) {
    await using world = hubWorld();
    writeFiles(world.home, { ".cache/huggingface/token": "from_file\r\n" });
    world.env.HF_TOKEN = variable;
    await resolveModel("a/b");
    assertEquals(tokensSeen(world), [`hub Bearer ${expected}`, "storage null"]);
  }
});

Deno.test("a renamed repository is followed, with the token", async () => {
  await using world = hubWorld();
  world.env.HF_TOKEN = "t";
  world.hub.intercept = ({ path }, response) =>
    path.includes("/old/name/") ? redirect(path.replace("old/name", "a/b")) : response;
  assertStringIncludes(await resolveModel("old/name"), "models--old--name");
  assertEquals(tokensSeen(world), ["hub Bearer t", "storage null"]);
});

Deno.test("a bad setting is named, and a bad token is not shown", async () => {
  for (const variable of ["HF_TOKEN", "HF_ENDPOINT", "HF_HUB_DOWNLOAD_TIMEOUT", "SSL_CERT_FILE"]) {
    await using world = hubWorld();
    world.env[variable] = "hf_ secret";
    const { message } = await assertRefused(
      () => resolveModel("a/b"),
      "invalid_argument",
      variable,
    );
    assertEquals(message.includes("secret"), variable !== "HF_TOKEN");
  }
});

Deno.test("each refusal of the hub has its own advice", async () => {
  const starred = [{
    type: "file",
    path: "m.gguf",
    size: 1,
    oid: "0".repeat(40),
    lfs: { oid: "*".repeat(64) },
  }];
  for (
    const [where, answer, token, code, words] of [
      [
        "/resolve/",
        () => refusal(401, "GatedRepo"),
        undefined,
        "permission_denied",
        "accept its terms",
      ],
      ["/resolve/", () => refusal(403, "GatedRepo"), "t", "permission_denied", "accept its terms"],
      ["/tree/", () => Response.json(starred), undefined, "permission_denied", "accept its terms"],
      ["/api/", () => refusal(401), undefined, "not_found", "or is private"],
      ["/api/", () => refusal(401), "t", "permission_denied", "valid token"],
      ["/api/", () => refusal(403), undefined, "permission_denied", "HF_TOKEN"],
      ["/api/", () => redirect("/api/again"), undefined, "network", "without end"],
      ["/resolve/", () => redirect("data:,text"), undefined, "network", "not HTTPS"],
    ]
  ) {
    await using world = hubWorld();
    world.env.HF_TOKEN = token;
    world.hub.intercept = ({ path }, response) => path.includes(where) ? answer() : response;
    await assertRefused(() => resolveModel("a/b"), code, '"a/b"', words);
  }
});

/** A loopback server that hands each connection to `handle`. */
function listen(handle) {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const served = (async () => {
    const handled = [];
    for await (const connection of listener) handled.push(handle(connection));
    await Promise.allSettled(handled);
  })();
  return {
    url: `http://127.0.0.1:${listener.addr.port}`,
    [Symbol.asyncDispose]: () => (listener.close(), served),
  };
}

Deno.test("a connection that fails names the host and the cause, but not a signed address", async () => {
  await using dead = listen((connection) => connection.close());
  await using world = hubWorld();
  world.hub.intercept = ({ path }, response) =>
    path.includes("/resolve/") ? redirect(`${dead.url}/x?signature=secret`) : response;
  const { message } = await assertRefused(
    () => resolveModel("a/b"),
    "network",
    `connection to ${new URL(dead.url).host} failed`,
  );
  assert(!message.includes("secret"), message);
});

/** A proxy that records each request line and connects only to the mock hub's own ports. */
function proxyTo({ hub }) {
  const ports = [hub.url, hub.storageUrl].map((url) => Number(new URL(url).port)), lines = [];
  const server = listen(async (client) => {
    const buffer = new Uint8Array(2 ** 16), head = buffer.subarray(0, await client.read(buffer));
    const line = new TextDecoder().decode(head).split("\r\n")[0];
    lines.push(line);
    const port = ports.find((port) => line.includes(`:${port}`));
    const upstream = await Deno.connect({ hostname: "127.0.0.1", port });
    if (line.startsWith("CONNECT")) await client.write(utf8("HTTP/1.1 200 OK\r\n\r\n"));
    else await upstream.write(head);
    await Promise.allSettled([
      client.readable.pipeTo(upstream.writable),
      upstream.readable.pipeTo(client.writable),
    ]);
  });
  return { ...server, lines };
}

Deno.test("HTTP_PROXY is used, except for the hosts in NO_PROXY", async () => {
  for (const NO_PROXY of ["", "127.0.0.1"]) {
    await using world = hubWorld();
    await using proxy = proxyTo(world);
    Object.assign(world.env, { HTTP_PROXY: proxy.url, NO_PROXY });
    assertEquals(await resolveInProcess(world), { path: world.snapshot });
    assertEquals(proxy.lines.length > 0, !NO_PROXY);
  }
});

/** Makes `ca/ca.pem` in a folder, and returns a certificate for 127.0.0.1 that it has signed. */
function makeCertificates(cwd) {
  Deno.mkdirSync(`${cwd}/ca`);
  for (
    const rest of [
      "-subj /CN=authority -keyout ca.key -out ca/ca.pem",
      "-subj /CN=hub -keyout key -out cert -CA ca/ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ]
  ) {
    const args = `req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 ${rest}`.split(" ");
    assert(new Deno.Command("openssl", { args, cwd }).outputSync().success);
  }
  return { cert: Deno.readTextFileSync(`${cwd}/cert`), key: Deno.readTextFileSync(`${cwd}/key`) };
}

const noOpenssl = notInstalled("openssl");

testUnless(
  noOpenssl,
  "a private authority is trusted only through SSL_CERT_FILE or SSL_CERT_DIR",
  async () => {
    using folder = temporaryFolder();
    const tls = makeCertificates(folder.path);
    for (
      const trust of [{ SSL_CERT_FILE: `${folder.path}/ca/ca.pem` }, {
        SSL_CERT_DIR: `${folder.path}/ca`,
      }]
    ) {
      await using world = hubWorld(MODEL, tls);
      await assertRefused(() => resolveModel("a/b"), "network", "not trusted", "SSL_CERT_FILE");
      Object.assign(world.env, trust);
      assertEquals(await resolveModel("a/b"), world.snapshot);

      world.hub.intercept = () => redirect(world.hub.url.replace("https", "http"));
      await assertRefused(() => resolveModel("a/c"), "network", "not HTTPS");
    }
  },
);

testUnless(noOpenssl, "HTTPS_PROXY tunnels to the hub and to its storage", async () => {
  using folder = temporaryFolder();
  await using world = hubWorld(MODEL, makeCertificates(folder.path));
  await using proxy = proxyTo(world);
  Object.assign(world.env, { HTTPS_PROXY: proxy.url, SSL_CERT_FILE: `${folder.path}/ca/ca.pem` });
  assertEquals(await resolveInProcess(world), { path: world.snapshot });
  const tunnels = [world.hub.url, world.hub.storageUrl].map((url) =>
    `CONNECT ${new URL(url).host} HTTP/1.1`
  );
  assertEquals([...new Set(proxy.lines)], tunnels);
});
