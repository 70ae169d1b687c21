// Checks on what callers pass in. Nothing unchecked may reach native code.
import { TroodonError } from "../errors.ts";
import { shown } from "../text/vocabulary.ts";

export function badArgument(name: string, value: unknown, expected: string): TroodonError {
  const found = typeof value === "number" ? value : shown(value);
  return new TroodonError("invalid_argument", `Cannot use ${name} ${found}: expected ${expected}`);
}

/** An option that is unset, or a whole number in the range. */
export function checkWhole(name: string, value: unknown, least: number, most = 2 ** 53): void {
  if (value === undefined) return;
  if (Number.isInteger(value) && Number(value) >= least && Number(value) <= most) return;
  const range = most < 2 ** 53 ? `from ${least} to ${most}` : `of ${least} or more`;
  throw badArgument(name, value, `a whole number ${range}`);
}

/** An option that is unset, or one of the choices. */
export function checkChoice(name: string, value: unknown, choices: readonly unknown[]): void {
  if (value === undefined || choices.includes(value)) return;
  throw badArgument(name, value, `one of ${choices.join(", ")}`);
}

/** A copy of the ids, all of which are in the vocabulary. */
export function checkedIds(ids: unknown, vocabulary: number): number[] {
  if (!Array.isArray(ids) && !ArrayBuffer.isView(ids)) {
    throw badArgument("the prompt", ids, "a string or a list of token ids");
  }
  return Array.from(ids as number[], (id, index) => {
    if (Number.isInteger(id) && id >= 0 && id < vocabulary) return id;
    const range = `a whole number from 0 to ${vocabulary - 1}, as the vocabulary has ${vocabulary}`;
    throw badArgument(`token ${index + 1}, whose id is`, id, `${range} tokens`);
  });
}

/** NaN in the weights, or an overflow of the float16 cache, ends up here. */
export function checkFinite(logits: Float32Array): void {
  const id = logits.findIndex((logit) => !Number.isFinite(logit));
  if (id < 0) return;
  throw new TroodonError(
    "not_finite",
    `Cannot use the logits: that of token ${id} is ${logits[id]}; ` +
      "the weights may be damaged, or the model may need the cache type f32",
  );
}
