import { assert } from "@std/assert";
import { RepositoryCache } from "../../src/hub/cache.ts";
import { findCachedModel } from "../../src/hub/cached_model.ts";
import { parseHubName } from "../../src/hub/hub_name.ts";

export const FIXTURES = `${import.meta.dirname}/../fixtures`;

export const readFixture = (path) => JSON.parse(Deno.readTextFileSync(`${FIXTURES}/${path}`));

/** Why a test that needs this hub model cannot run, or false. Tests never download. */
export function notPulled(name) {
  const { state } = findCachedModel(new RepositoryCache(parseHubName(name)));
  return state !== "complete" && `run "troodon pull ${name}" first`;
}

export function assertAllClose(actual, expected, tolerance, what = "") {
  assert(
    actual.length === expected.length,
    `${what}: ${actual.length} of ${expected.length} values`,
  );
  const at = expected.findIndex((value, i) => !(Math.abs(actual[i] - value) <= tolerance));
  assert(
    at < 0,
    `${what}: value ${at} is ${actual[at]}, not within ${tolerance} of ${expected[at]}`,
  );
}
