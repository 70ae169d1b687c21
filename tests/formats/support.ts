import { assert, assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import { TroodonError } from "../../src/errors.ts";
import { temporaryFolder } from "../support/extras.ts";
import { writeFiles } from "../support/safetensors.ts";

/** A temporary folder that holds these files. */
export function folderWith(files) {
  const folder = temporaryFolder();
  writeFiles(folder.path, files);
  return folder;
}

/** Asserts that a call fails with this code and a "Cannot …" message that has all the `words`. */
export async function assertRefused(call, code, ...words) {
  const error = await assertRejects(async () => await call(), TroodonError);
  assert(error.message.startsWith("Cannot "), error.message);
  for (const word of words) assertStringIncludes(error.message, word);
  assertEquals(error.code, code, error.message);
  return error;
}

/** Why a test that needs this Python package cannot run, or false. */
export function noPythonPackage(name) {
  const check = `import importlib.util as u, sys; sys.exit(not u.find_spec("${name}"))`;
  try {
    if (new Deno.Command("python3", { args: ["-c", check] }).outputSync().success) return false;
  } catch { /* There is no Python. */ }
  return `python3 has no package ${name}`;
}

/** Runs a program and returns the JSON that it prints. */
export async function jsonFrom(program, args, options = {}) {
  const { success, stdout, stderr } = await new Deno.Command(program, { args, ...options })
    .output();
  assert(success, new TextDecoder().decode(stderr));
  return JSON.parse(new TextDecoder().decode(stdout));
}
