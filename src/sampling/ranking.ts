// Tokens rank by falling logit, and ties go to the lower id. These functions answer questions about
// that order without sorting a large set. A set is an array of ids with finite logits; one larger
// than SORT_LIMIT must be in rising order.
import { scratch } from "./scratch.ts";

/** The largest set that is sorted whole. */
export const SORT_LIMIT = 256;
const BUCKETS = 1024;

const bucketTotals = scratch(Float64Array);
const bucketIndices = scratch(Uint16Array);
const bucketMembers = scratch(Int32Array);

/** Sorts `ids` in place, likeliest first. */
export function sortByRank(ids: Int32Array, logits: Float32Array): Int32Array {
  return ids.sort((a, b) => logits[b] - logits[a] || a - b);
}

/** The first of `ids` at which the running total reaches `target`, or else the last. */
function walk(ids: Int32Array, target: number, weights?: Float32Array): number {
  let total = 0;
  for (let i = 0; i < ids.length - 1; i++) {
    total += weights ? weights[ids[i]] : 1;
    if (total >= target) return ids[i];
  }
  return ids[ids.length - 1];
}

/**
 * The token at which the running total of `weights`, in order of rank, reaches `target`; the last
 * if it never does. Without `weights` each token counts 1. A small set is left sorted.
 */
export function tokenReaching(
  ids: Int32Array,
  logits: Float32Array,
  target: number,
  weights?: Float32Array,
): number {
  if (ids.length <= SORT_LIMIT) return walk(sortByRank(ids, logits), target, weights);

  const { high, low } = extent(ids, logits);
  if (high === low) return walk(ids, target, weights);

  // Split the range of logits evenly, and search on in the bucket where the target is reached.
  // `high` falls in the first bucket and `low` in the last, so the set always shrinks.
  const scale = (BUCKETS - 0.5) / (high - low);
  const totals = bucketTotals(BUCKETS).fill(0);
  const indices = bucketIndices(ids.length);
  for (let i = 0; i < ids.length; i++) {
    const index = (high - logits[ids[i]]) * scale | 0;
    indices[i] = index;
    totals[index] += weights ? weights[ids[i]] : 1;
  }
  let bucket = 0;
  while (bucket < BUCKETS - 1 && totals[bucket] < target) target -= totals[bucket++];
  return tokenReaching(membersOf(bucket, ids, indices), logits, target, weights);
}

function extent(ids: Int32Array, logits: Float32Array): { high: number; low: number } {
  let high = -Infinity;
  let low = Infinity;
  for (let i = 0; i < ids.length; i++) {
    const logit = logits[ids[i]];
    if (logit > high) high = logit;
    if (logit < low) low = logit;
  }
  return { high, low };
}

function membersOf(bucket: number, ids: Int32Array, indices: Uint16Array): Int32Array {
  const members = bucketMembers(ids.length);
  let count = 0;
  for (let i = 0; i < ids.length; i++) if (indices[i] === bucket) members[count++] = ids[i];
  return members.subarray(0, count);
}

/** Drops, in place, the tokens that rank after one with this `logit` and `id`. */
export function keepThrough(
  ids: Int32Array,
  logits: Float32Array,
  logit: number,
  id: number,
): Int32Array {
  let count = 0;
  for (let i = 0; i < ids.length; i++) {
    const other = ids[i];
    ids[count] = other;
    // Arithmetic instead of a branch, which would be unpredictable.
    count += +(logits[other] > logit) | +(logits[other] === logit) & +(other <= id);
  }
  return ids.subarray(0, count);
}

/** Drops, in place, the tokens that rank after {@link tokenReaching}'s. */
export function keepUntil(
  ids: Int32Array,
  logits: Float32Array,
  target: number,
  weights?: Float32Array,
): Int32Array {
  const last = tokenReaching(ids, logits, target, weights);
  return keepThrough(ids, logits, logits[last], last);
}
