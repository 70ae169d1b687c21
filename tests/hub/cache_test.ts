import { assert, assertEquals } from "@std/assert";
import { listFolder } from "../../src/formats/files.ts";
import { pullModel, resolveModel } from "../../src/hub/resolve.ts";
import { assertRefused, jsonFrom, noPythonPackage } from "../formats/support.ts";
import { testUnless } from "../support/extras.ts";
import { refusal } from "../support/mock_hub.ts";
import { writeFiles } from "../support/safetensors.ts";
import { hubWorld, MODEL, resolveInProcess, WEIGHTS } from "./support.ts";

/** Fills the cache as a client does that keeps no listing. */
function fillWithoutListing({ repository, snapshot, commit }, names, absent = []) {
  writeFiles(repository, { "refs/main": commit });
  writeFiles(snapshot, Object.fromEntries(names.map((name) => [name, MODEL[name]])));
  writeFiles(
    `${repository}/.no_exist/${commit}`,
    Object.fromEntries(absent.map((name) => [name, ""])),
  );
}

const without = (...names) => Object.keys(MODEL).filter((name) => !names.includes(name));

Deno.test("a cached model opens with no permission to use the network or to write", async () => {
  await using world = hubWorld();
  await resolveModel("a/b");
  const flags = ["--allow-read", "--allow-env"];
  assertEquals(await resolveInProcess(world, { flags }), { path: world.snapshot });
});

Deno.test("resolve.ts imports the downloader only on demand", async () => {
  const entry = import.meta.resolve("../../src/hub/resolve.ts");
  const { modules } = await jsonFrom(Deno.execPath(), ["info", "--json", "--no-config", entry]);
  const loaded = new Set([entry]);
  for (const specifier of loaded) {
    for (
      const { code, isDynamic } of modules.find((m) => m.specifier === specifier).dependencies ?? []
    ) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  assert(loaded.size > 1);
  assertEquals(
    [...loaded].filter((name) => /^n(ode|pm):|download|connection/.test(name.split("/").at(-1))),
    [],
  );
});

Deno.test("the cache is at HF_HUB_CACHE, else under HF_HOME, else under XDG_CACHE_HOME", async () => {
  await using world = hubWorld();
  for (
    const [variable, value, expected] of [
      ["XDG_CACHE_HOME", `${world.home}/x`, "x/huggingface/hub"],
      ["HF_HOME", "~/h", "h/hub"],
      ["HF_HUB_CACHE", `${world.home}/c`, "c"],
    ]
  ) {
    world.env[variable] = value;
    assertEquals(
      await resolveModel("a/b"),
      `${world.home}/${expected}/models--a--b/snapshots/${world.commit}`,
    );
  }
});

Deno.test("a snapshot without a listing needs no request if every file is accounted for", async () => {
  for (const absent of [[], ["generation_config.json"]]) {
    await using world = hubWorld();
    fillWithoutListing(world, without(...absent), absent);
    assertEquals(await resolveModel("a/b"), world.snapshot);
    assertEquals(world.hub.requests, []);
  }
});

Deno.test("a snapshot that another program left half full is completed", async () => {
  for (const name of Object.keys(MODEL)) {
    await using world = hubWorld();
    fillWithoutListing(world, without(name));
    await resolveModel("a/b");
    assertEquals(world.hub.downloads, [name]);
  }
});

Deno.test("a snapshot that may lack a setting is used only with HF_HUB_OFFLINE", async () => {
  await using world = hubWorld();
  fillWithoutListing(world, without("generation_config.json"));
  world.hub.intercept = () => new Response("<html>Sign in</html>");
  await assertRefused(() => resolveModel("a/b"), "network", "other than JSON", "HF_HUB_OFFLINE=1");
  world.env.HF_HUB_OFFLINE = "true";
  assertEquals(await resolveModel("a/b"), world.snapshot);
});

Deno.test("HF_HUB_OFFLINE makes no request, and the error names what the cache lacks", async () => {
  await using world = hubWorld();
  world.env.HF_HUB_OFFLINE = "1";
  await assertRefused(() => resolveModel("a/b"), "not_found", "not there", "HF_HUB_OFFLINE");
  fillWithoutListing(world, ["config.json", "model.safetensors"]);
  await assertRefused(() => resolveModel("a/b"), "not_found", "lacks tokenizer.json");
  await assertRefused(() => pullModel("a/b"), "network", "HF_HUB_OFFLINE");
  assertEquals(world.hub.requests, []);
});

Deno.test("resolveModel() replaces cut weights and a damaged listing, but keeps an edited config", async () => {
  await using world = hubWorld();
  await resolveModel("a/b");
  writeFiles(world.snapshot, { "config.json": "{}", "model.safetensors": WEIGHTS.subarray(0, 9) });
  await resolveModel("a/b");
  assertEquals(Deno.readFileSync(`${world.snapshot}/model.safetensors`), WEIGHTS);

  writeFiles(world.repository, { [`trees/${world.commit}.json`]: "{" });
  Deno.removeSync(`${world.snapshot}/tokenizer.json`);
  await resolveModel("a/b");
  assertEquals(
    JSON.parse(Deno.readTextFileSync(`${world.repository}/trees/${world.commit}.json`))
      .format_version,
    1,
  );
  assertEquals(Deno.readTextFileSync(`${world.snapshot}/config.json`), "{}");
});

Deno.test("pullModel() repairs a cached file whose bytes have changed", async () => {
  await using world = hubWorld();
  await resolveModel("a/b");
  writeFiles(world.snapshot, { "model.safetensors": WEIGHTS.with(999, 77) });
  await pullModel("a/b");
  assertEquals(Deno.readFileSync(`${world.snapshot}/model.safetensors`), WEIGHTS);
});

Deno.test("pullModel() moves to a new commit only once it is whole, and fetches only changes", async () => {
  await using world = hubWorld();
  await resolveModel("a/b");
  const newer = world.hub.publish("a/b", { ...MODEL, "tokenizer.json": { version: "2" } });
  const pass = world.hub.intercept;
  world.hub.intercept = ({ path }, response) =>
    path.endsWith("tokenizer.json") ? refusal(400) : response;
  await assertRefused(() => pullModel("a/b"), "network", "HTTP 400");
  assertEquals(await resolveModel("a/b"), world.snapshot);

  Object.assign(world.hub, { intercept: pass, requests: [] });
  assertEquals(await pullModel("a/b"), `${world.repository}/snapshots/${newer}`);
  assertEquals(await resolveModel("a/b"), `${world.repository}/snapshots/${newer}`);
  assertEquals(world.hub.downloads, ["tokenizer.json"]);
});

Deno.test("one quantization stays usable offline after another comes from a newer commit", async () => {
  const files = { "m-Q4_0.gguf": "four", "m-Q8_0.gguf": "eight" };
  await using world = hubWorld(files);
  await resolveModel("a/b:Q4_0");
  world.hub.publish("a/b", { ...files, "README.md": "new" });
  await resolveModel("a/b:Q8_0");
  world.env.HF_HUB_OFFLINE = "1";
  assertEquals(Deno.readTextFileSync(await resolveModel("a/b:Q4_0")), "four");
});

Deno.test("files go straight into the snapshot where links cannot be made", async () => {
  await using world = hubWorld();
  const flags = ["--allow-read", "--allow-env", "--allow-net", `--allow-write=${world.home}`];
  assertEquals(await resolveInProcess(world, { flags }), { path: world.snapshot });
  assertEquals(Deno.readFileSync(`${world.snapshot}/model.safetensors`), WEIGHTS);
  assertEquals(listFolder(`${world.repository}/blobs`), []);
});

const PYTHON = `
import huggingface_hub as hub, json, sys
path = hub.snapshot_download("a/b", allow_patterns=sys.argv[1:] or None)
print(json.dumps([path, len(hub.scan_cache_dir().warnings)]))`;

const noPython = noPythonPackage("huggingface_hub");

function python({ env, home }, args, changes = {}) {
  const cache = { HF_HUB_CACHE: `${home}/.cache/huggingface/hub`, HF_HUB_DISABLE_XET: "1" };
  return jsonFrom("python3", ["-c", PYTHON, ...args], {
    env: { ...env, ...cache, HF_HOME: home, HF_TOKEN: "", ...changes },
  });
}

testUnless(noPython, "huggingface_hub uses our cache offline and finds it sound", async () => {
  await using world = hubWorld();
  await resolveModel("a/b");
  assertEquals(await python(world, [], { HF_HUB_OFFLINE: "1" }), [world.snapshot, 0]);
});

testUnless(noPython, "what huggingface_hub has downloaded is not downloaded again", async () => {
  await using world = hubWorld();
  await python(world, ["config.json", "model.safetensors"]);
  world.hub.requests = [];
  await resolveModel("a/b");
  assertEquals(world.hub.downloads, without("config.json", "model.safetensors"));
});
