// JavaScript leaves the accuracy of Math.exp and Math.log to the engine. These versions use only
// operations that IEEE 754 defines exactly, so they give the same bits on every platform.

// ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
const LN2_HIGH = 2977044471 / 4294967296;
const LN2_LOW = 1.9082149292705877e-10;
const EXPONENT_BIAS = 1023;
const LEAST_NORMAL = 2.2250738585072014e-308;

const bits = new DataView(new ArrayBuffer(8));

/** 2 to the power `n`, for an integer from -1022 to 1023. */
function powerOfTwo(n: number): number {
  bits.setUint32(0, (n + EXPONENT_BIAS) << 20);
  bits.setUint32(4, 0);
  return bits.getFloat64(0);
}

/** e to the power `x`, within one unit in the last place. */
export function exp(x: number): number {
  if (x > 710) return Infinity;
  if (x < -746) return 0;

  // x = k ln 2 + r with |r| <= ln 2 / 2, and exp r = 1 + r + r²/2 (1 + r/3 (1 + r/4 (…))).
  const k = Math.round(x * Math.LOG2E);
  const high = x - k * LN2_HIGH;
  const low = k * LN2_LOW;
  const r = high - low;
  let series = 1;
  for (let n = 14; n >= 3; n--) series = 1 + series * (r / n);
  const reduced = 1 + (high + (r * r / 2 * series - low));

  // Two factors, because 2^k itself may be out of range when the result is not.
  const half = k >> 1;
  return reduced * powerOfTwo(half) * powerOfTwo(k - half);
}

/** The natural logarithm of `x`, within one unit in the last place. */
export function log(x: number): number {
  if (x === 0) return -Infinity;
  if (!(x > 0)) return NaN;
  if (x === Infinity) return x;

  // x = 2^k m, with m between √½ and √2.
  const shift = x < LEAST_NORMAL ? 54 : 0;
  bits.setFloat64(0, x * powerOfTwo(shift));
  const top = bits.getUint32(0);
  bits.setUint32(0, top & 0xfffff | EXPONENT_BIAS << 20);
  let m = bits.getFloat64(0);
  let k = (top >>> 20) - EXPONENT_BIAS - shift;
  if (m > Math.SQRT2) {
    m /= 2;
    k++;
  }

  // With f = m - 1 and s = f / (2 + f), log m = 2s + s (2s²/3 + 2s⁴/5 + …). Writing 2s as
  // f - f²/2 + s f²/2 leaves the rounding errors in the small terms, since f is exact.
  const f = m - 1;
  const s = f / (2 + f);
  let series = 0;
  for (let n = 23; n >= 3; n -= 2) series = (series + 2 / n) * (s * s);
  const halfSquare = f * f / 2;
  return k * LN2_HIGH + (f - (halfSquare - (s * (halfSquare + series) + k * LN2_LOW)));
}
