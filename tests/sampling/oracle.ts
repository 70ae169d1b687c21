import { SeededGenerator } from "../../src/sampling/generator.ts";
import type { SamplingSettings } from "../../src/sampling/options.ts";

interface Token {
  id: number;
  weight: number;
}

export const totalWeight = (tokens: Token[]) => tokens.reduce((sum, t) => sum + t.weight, 0);

/** Every token that is not banned, likeliest first, with its weight in float64. */
export function ranked(logits: Float32Array, temperature: number): Token[] {
  const ids = [...logits.keys()].filter((id) => logits[id] > -Infinity)
    .sort((a, b) => logits[b] - logits[a] || a - b);
  return ids.map((id) => ({ id, weight: Math.exp((logits[id] - logits[ids[0]]) / temperature) }));
}

function reaching(tokens: Token[], fraction: number) {
  let left = fraction * totalWeight(tokens);
  return tokens.findIndex(({ weight }) => (left -= weight) <= 0);
}

/** The tokens that pass the filters, found by sorting everything. */
export function kept(logits: Float32Array, settings: SamplingSettings): Token[] {
  const { temperature, topK, topP, minP } = settings;
  let tokens = ranked(logits, temperature);
  if (topK > 0) tokens = tokens.slice(0, topK);
  if (topP < 1) tokens = tokens.slice(0, reaching(tokens, topP) + 1);
  return tokens.filter(({ weight }) => weight >= minP);
}

/** What a sampler should choose when it is given the same logits `steps` times. */
export function naiveChoices(
  raw: Float32Array,
  settings: SamplingSettings,
  prompt: number[],
  steps: number,
): number[] {
  const generator = new SeededGenerator(settings.seed);
  const output: number[] = [];
  while (output.length < steps) {
    const logits = raw.map((logit, id) => logit + (settings.logitBias.get(id) ?? 0));
    for (const id of new Set([...prompt, ...output])) {
      if (logits[id] > 0) logits[id] /= settings.repetitionPenalty;
      else logits[id] *= settings.repetitionPenalty;
    }
    for (const id of new Set(output)) {
      const count = output.filter((other) => other === id).length;
      logits[id] -= settings.presencePenalty + count * settings.frequencyPenalty;
    }
    if (settings.temperature === 0) {
      output.push(ranked(logits, 1)[0].id);
      continue;
    }
    const tokens = kept(logits, settings);
    if (!settings.sortedDraw) tokens.sort((a, b) => a.id - b.id);
    output.push(tokens[reaching(tokens, generator.next())].id);
  }
  return output;
}
