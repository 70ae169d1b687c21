// What ordinary use costs beside `troodon bench`: sampling and streaming, and a busy core.
import { loadModel } from "../mod.ts";
import { Runtime } from "../src/tasks/runtime.ts";
import { measureThroughput, median } from "../src/tasks/measure/throughput.ts";
import type { GenerateOptions } from "../src/tasks/types.ts";
import type { Speeds } from "./contenders.ts";

// A shared machine changes pace within seconds, so many short turns compare better than a few long.
const [TOKENS, ROUNDS, BUSY_ROUNDS] = [16, 41, 9];
const SAMPLERS: Readonly<Record<string, GenerateOptions>> = {
  "greedy": { temperature: 0 },
  "temperature 0.8": { temperature: 0.8 },
  "top-k 40, top-p 0.95, min-p 0.05": { temperature: 0.8, topK: 40, topP: 0.95, minP: 0.05 },
  "top-p 0.9": { temperature: 0.6, topP: 0.9 },
};

const [path] = Deno.args;
if (!path) {
  console.error("Usage: deno run -A bench/everyday.ts MODEL");
  Deno.exit(2);
}

async function bench(runtime: Runtime, prompt: number): Promise<Speeds> {
  const workload = { prompt, generate: TOKENS, parallel: 1, depth: 0, repeat: 1 };
  const speeds = await measureThroughput(runtime, workload);
  return { prefill: speeds.prefillTokensPerSecond, decode: speeds.decodeTokensPerSecond };
}

async function streaming(runtime: Runtime): Promise<void> {
  await using model = await loadModel(path, { device: "cpu" });
  using output = await Deno.open(Deno.build.os === "windows" ? "NUL" : "/dev/null", {
    write: true,
  });
  for (const [name, sampler] of Object.entries(SAMPLERS)) {
    const ratios: number[] = [];
    for (let seed = 0; seed < ROUNDS; seed++) {
      const times: number[] = [];
      const options = { ...sampler, seed, maxTokens: TOKENS + 1, ignoreEos: true };
      for await (const { text } of model.generate([1], options)) {
        output.writeSync(new TextEncoder().encode(text));
        times.push(performance.now());
      }
      const speed = TOKENS / (times.at(-1)! - times[0]) * 1000;
      ratios.push(speed / (await bench(runtime, 0)).decode);
    }
    console.log(`Streaming, ${name}: ${median(ratios).toFixed(3)} of bench's decode speed`);
  }
}

async function besideBusyCore(runtime: Runtime): Promise<void> {
  await using single = await Runtime.load(path, { threads: 1, device: "cpu" });
  await using _busy = new Deno.Command(Deno.execPath(), { args: ["eval", "for (;;);"] }).spawn();
  const runs: Speeds[][] = [];
  while (runs.length < BUSY_ROUNDS) {
    runs.push([await bench(runtime, 256), await bench(single, 256)]);
  }
  for (const phase of ["prefill", "decode"] as const) {
    const ratio = median(runs.map(([all, one]) => all[phase] / one[phase]));
    console.log(
      `With one core busy, ${phase} on every thread: ${ratio.toFixed(2)} of one thread's`,
    );
  }
}

await using runtime = await Runtime.load(path, { device: "cpu" });
await streaming(runtime);
await besideBusyCore(runtime);
