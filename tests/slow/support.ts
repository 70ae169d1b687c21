// What the slow lanes share: each builds or runs the C in another way, and expects the same bits.
import { assert, assertEquals } from "@std/assert";
import { CpuDevice } from "../../src/backend/cpu/device.ts";
import { openJets } from "../../src/jets/mod.ts";
import { fingerprint } from "../backend/fingerprint.ts";
import { jetsFingerprint } from "../jets/fingerprint.ts";
import { notInstalled } from "../support/extras.ts";

/** Tasks and unpackers share signatures, so unused parameters are normal. */
export const STRICT = ["-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"];
/** Leaves the tile one loop for every format and shape, which compiles many times faster. */
export const NO_INLINING = ["-Dalways_inline=unused", "-fno-inline"];
export const SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"];
export const SANITIZED_C = [...SANITIZERS, ...NO_INLINING, "-O1", "-g1"].join(" ");
export const X86_ISAS = ["scalar", "avx2", "avxvnni", "avx512bw", "avx512", "amx"];

export const NOT_LINUX_X86 = Deno.build.target !== "x86_64-unknown-linux-gnu" &&
  "this is not Linux on x86-64";

export async function run([program, ...args], env = {}) {
  const { code, stdout, stderr } = await new Deno.Command(program, { args, env }).output();
  const decoder = new TextDecoder();
  return { code, stdout: decoder.decode(stdout), stderr: decoder.decode(stderr) };
}

/** Deno is not built with a sanitizer, whose runtime must be the first library in the process. */
export async function sanitizer(library) {
  let missing = NOT_LINUX_X86 || notInstalled("gcc");
  const path = missing ? "" : (await run(["gcc", `-print-file-name=${library}.so`])).stdout.trim();
  missing ||= !path.startsWith("/") && `gcc's ${library} is not installed`;
  return { missing, preloading: { LD_PRELOAD: path, CC: "env -u LD_PRELOAD gcc" } };
}

export const ZIG = ["python3", "-m", "ziglang"];
export const NO_ZIG = notInstalled("python3") ||
  (await run([...ZIG, "version"])).code !== 0 && "Python's ziglang is not installed";

/** The command that runs a file of this repository, with this Deno or with another. */
export function script(path, deno = [Deno.execPath()]) {
  const root = `${import.meta.dirname}/../..`;
  return [...deno, "run", "-A", "--config", `${root}/deno.json`, `${root}/${path}`];
}

export async function printedJson(command, env) {
  const { code, stdout, stderr } = await run(command, env);
  assert(code === 0, `${command.join(" ")} exited with ${code}\n${stderr}`);
  return JSON.parse(stdout);
}

let usual, usualJets;
/** Compares with the usual build on this CPU, which the quick suite holds to scalar C. */
export async function assertUsualBits(hashes) {
  using device = await CpuDevice.open();
  assertEquals(hashes, usual ??= await fingerprint(device));
}

export async function assertUsualJetBits(hashes) {
  await using jets = await openJets();
  assertEquals(hashes, usualJets ??= await jetsFingerprint(jets));
}

/** Takes the fingerprints in processes of their own, where `env` can change the build. */
export async function assertUsualBitsIn({ isa, env, deno }) {
  const printed = (part) =>
    printedJson([...script(`tests/${part}/fingerprint.ts`, deno), isa], env);
  await assertUsualJetBits(await printed("jets"));
  await assertUsualBits(await printed("backend"));
}
