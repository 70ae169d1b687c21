import { TroodonError } from "../errors.ts";

const STATE_WORDS = 624;
const TWIST_OFFSET = 397;

/**
 * NumPy's `RandomState(seed).permutation(count)`. A shuffled slot memory writes slot `s` with the
 * weight of slot `permutation[s]`.
 */
export function slotPermutation(seed: number, count: number): number[] {
  if (seed !== seed >>> 0) {
    const why = `the seed is ${seed}, expected a whole number from 0 to ${2 ** 32 - 1}`;
    throw new TroodonError("invalid_argument", `Cannot shuffle the slots: ${why}`);
  }
  const next = mersenneTwister(seed), order = Array.from({ length: count }, (_, slot) => slot);
  for (let i = count - 1; i > 0; i--) {
    const mask = -1 >>> Math.clz32(i);
    let j: number;
    do j = next() & mask; while (j > i);
    [order[i], order[j]] = [order[j], order[i]];
  }
  return order;
}

/** MT19937. Each word of the state is twisted just before it is used. */
function mersenneTwister(seed: number): () => number {
  const state = new Uint32Array(STATE_WORDS);
  state[0] = seed;
  for (let i = 1; i < STATE_WORDS; i++) {
    state[i] = Math.imul(1812433253, state[i - 1] ^ state[i - 1] >>> 30) + i;
  }
  let at = 0;
  return () => {
    const following = (at + 1) % STATE_WORDS;
    const joined = state[at] & 0x80000000 | state[following] & 0x7fffffff;
    let y = state[(at + TWIST_OFFSET) % STATE_WORDS] ^ joined >>> 1 ^ (joined & 1) * 0x9908b0df;
    state[at] = y;
    at = following;
    y ^= y >>> 11;
    y ^= y << 7 & 0x9d2c5680;
    y ^= y << 15 & 0xefc60000;
    return (y ^ y >>> 18) >>> 0;
  };
}
