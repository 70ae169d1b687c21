// Shows how sure the model was of each token, and what else it considered.
// deno run -A examples/log_probabilities.ts [MODEL]
import { loadModel, type Token } from "@troodon/troodon";

await using model = await loadModel(Deno.args[0]);

const describe = ({ id, logprob }: Token) =>
  `${JSON.stringify(model.detokenize([id]))} ${(100 * Math.exp(logprob!)).toFixed(1)}%`;

const options = { temperature: 0, maxTokens: 8, logprobs: 4 };
const { logprobs } = await model.generate("The capital of France is", options).result();
for (const token of logprobs!) {
  const others = token.alternatives!.filter(({ id }) => id !== token.id);
  console.log(`${describe(token).padEnd(22)} or ${others.map(describe).join(", ")}`);
}
