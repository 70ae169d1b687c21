// Prefill and decode speed beside peers' llama-bench, as medians of alternating runs.
import { basename } from "node:path";
import { parseArgs } from "node:util";
import { CpuDevice, type Isa } from "../src/backend/cpu/device.ts";
import { Probe } from "../src/backend/cpu/probe.ts";
import { median } from "../src/tasks/measure/throughput.ts";
import { chartOf, type Row } from "./chart.ts";
import {
  bytesPerStep,
  type Contender,
  settingsOf,
  type Speeds,
  troodon,
  type Workload,
} from "./contenders.ts";
import { STREAM_BYTES } from "./limits.ts";

const USAGE = `Usage: deno task bench:compare [NAME=]PATH/TO/llama-bench... MODEL.gguf...
  [--rounds N] [--prompt N] [--generate N] [--depth N] [--parallel N] [--threads N] [--isa ISA]
  [--chart FILE.svg]`;
const PHASES = ["prefill", "decode"] as const;
const READ_PROBES = 15;

const number = (usual: number) => ({ type: "string", default: `${usual}` } as const);
const { values: { isa, chart, ...counts }, positionals } = parseArgs({
  args: Deno.args,
  allowPositionals: true,
  options: {
    rounds: number(3),
    prompt: number(512),
    generate: number(64),
    depth: number(0),
    parallel: number(1),
    threads: number(0),
    isa: { type: "string" },
    chart: { type: "string" },
  },
});
const { rounds, ...sizes } = Object.fromEntries(
  Object.entries(counts).map(([name, text]) => [name, Number(text)]),
) as Record<keyof typeof counts, number>;
const { models = [], peers = [] } = Object.groupBy(
  positionals,
  (word) => word.endsWith(".gguf") ? "models" : "peers",
);
if (!models.length || !peers.length || !(rounds > 0 && sizes.prompt > 0 && sizes.generate > 0)) {
  console.error(USAGE);
  Deno.exit(2);
}

using device = await CpuDevice.open({ isa: isa as Isa, threads: sizes.threads || undefined });
using probe = new Probe(device, STREAM_BYTES);
const ours = troodon(["--device", "cpu", "--isa", device.isa]);
const programs = new Map<string, Contender[]>([["Troodon", [ours]]]);
for (const [index, peer] of peers.entries()) {
  const [, name = `Peer ${index + 1}`, path] = peer.match(/^(?:([^=/]+)=)?(.*)$/)!;
  programs.set(name, await settingsOf(path, sizes.parallel));
}

async function readLimit(): Promise<number> {
  const rates: number[] = [];
  while (rates.length < READ_PROBES) rates.push(await probe.measure("read"));
  return median(rates);
}

/** Each program's speeds, and the share of the read limit that our decoding reaches. */
async function compare(workload: Workload): Promise<[Row["speeds"], number]> {
  const runs = new Map([...programs.values()].flat().map((each) => [each, [] as Speeds[]]));
  const shares: number[] = [];
  const stepBytes = await bytesPerStep(workload);
  for (let round = 0; round < rounds; round++) {
    for (const [contender, results] of runs) {
      try {
        results.push(await contender(workload));
      } catch (error) {
        if (contender === ours) throw error;
        // Not every peer runs every format.
        console.error((error as Error).message.split("\n")[0]);
        runs.delete(contender);
      }
      if (contender !== ours) continue;
      const steps = results.at(-1)!.decode / workload.parallel;
      shares.push(steps * stepBytes / await readLimit());
    }
  }
  // A peer gets its best setting, for each phase on its own.
  const best = (settings: Contender[], phase: keyof Speeds) =>
    Math.max(...settings.map((each) => median(runs.get(each)?.map((run) => run[phase]) ?? [0])));
  const speeds = [...programs.values()].map((settings) => ({
    prefill: best(settings, "prefill"),
    decode: best(settings, "decode"),
  }));
  return [speeds, median(shares)];
}

const names = [...programs.keys()];
const printRow = (cells: string[]) => console.log(`| ${cells.join(" | ")} |`);
const heads = ["Model", "Prefill", ...names.slice(1), "Decode", ...names.slice(1), "Read limit"];
console.log(`${device.isa}, ${device.threads} threads. Tokens a second, and our ratio to each.\n`);
printRow(heads);
printRow(heads.map(() => "---"));
const rows: Row[] = [];
for (const model of models) {
  const [speeds, share] = await compare({ ...sizes, model, threads: device.threads });
  const cells = PHASES.flatMap((phase) => {
    const [own, ...others] = speeds.map((each) => each[phase]);
    const beside = (peer: number) => `${peer.toFixed(1)} (${(own / peer).toFixed(2)}×)`;
    return [own.toFixed(1), ...others.map((peer) => peer ? beside(peer) : "fails")];
  });
  rows.push({ model: basename(model, ".gguf"), speeds });
  printRow([basename(model, ".gguf"), ...cells, `${(100 * share).toFixed(0)}%`]);
}
if (chart) Deno.writeTextFileSync(chart, chartOf(names, rows));
