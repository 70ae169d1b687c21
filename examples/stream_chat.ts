// Streams a model's answer as it is written.
// deno run -A examples/stream_chat.ts [MODEL]
import process from "node:process";
import { loadModel } from "@troodon/troodon";

await using model = await loadModel(Deno.args[0]);

const reply = model.chat([{ role: "user", content: "Why is the sky blue?" }], { maxTokens: 100 });
for await (const piece of reply) process.stdout.write(piece.text);

const { usage, finishReason } = await reply.result();
console.log(`\n\n${usage.completionTokens} tokens; finish reason: ${finishReason}`);
