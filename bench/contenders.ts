// The programs that compare.ts sets side by side, each at one of its settings.
import { dirname, join } from "node:path";
import type { Stage } from "../src/backend/native/profile.ts";
import { run, TROODON } from "./programs.ts";

export interface Workload {
  readonly model: string;
  readonly threads: number;
  readonly prompt: number;
  readonly generate: number;
  readonly depth: number;
  readonly parallel: number;
}

/** Tokens a second. */
export interface Speeds {
  readonly prefill: number;
  readonly decode: number;
}

export type Contender = (workload: Workload) => Promise<Speeds>;

const words = (flags: string): string[] => flags.split(" ");

interface BenchReport {
  readonly prefillTokensPerSecond: number;
  readonly decodeTokensPerSecond: number;
  readonly runtime: { readonly profile?: readonly Stage[] };
}

async function benchOnce(workload: Workload, flags: readonly string[]): Promise<BenchReport> {
  const given = Object.entries(workload).flatMap(([name, value]) => [`--${name}`, `${value}`]);
  const { out } = await run([...TROODON, ...words("bench --repeat 1 --json"), ...given, ...flags]);
  return JSON.parse(out);
}

export function troodon(flags: readonly string[]): Contender {
  return async (workload) => {
    const report = await benchOnce(workload, flags);
    return { prefill: report.prefillTokensPerSecond, decode: report.decodeTokensPerSecond };
  };
}

/** What the matmuls of a decoding step read and write, which leaves out unused experts. */
export async function bytesPerStep(workload: Workload): Promise<number> {
  const decoding = { ...workload, prompt: 0, depth: 0 };
  const { runtime } = await benchOnce(decoding, words("--profile --device cpu"));
  // Only a matmul's stage has a format in its name.
  const matmuls = runtime.profile!.filter(({ name }) => name.endsWith(")"));
  return matmuls.reduce((sum, { bytes }) => sum + bytes, 0) / workload.generate;
}

function llamaBench(path: string, setting: string): Contender {
  return async ({ model, threads, prompt, generate, depth }) => {
    const flags = `-p ${prompt} -n ${generate} -t ${threads} -r 1 -o json ${setting}`;
    const deep = depth ? ["-d", `${depth}`] : [];
    const { out } = await run([path, "-m", model, ...words(flags), ...deep]);
    const [prefill, decode] = JSON.parse(out.slice(out.indexOf("[\n")));
    return { prefill: prefill.avg_ts, decode: decode.avg_ts };
  };
}

function batchedBench(path: string, setting: string): Contender {
  return async ({ model, threads, prompt, generate, depth, parallel }) => {
    if (depth) throw new Error("llama-batched-bench cannot measure at a depth");
    const flags = `-npp ${prompt} -ntg ${generate} -npl ${parallel} -t ${threads} ${setting} ` +
      `-c ${parallel * (prompt + generate)} --output-format jsonl`;
    const { out } = await run([path, "-m", model, ...words(flags)]);
    const report = JSON.parse(out.match(/^\{.*\}$/m)![0]);
    return { prefill: report.speed_pp, decode: report.speed_tg };
  };
}

/** A peer with flash attention on and off and, where that is a choice, repacking on and off. */
export async function settingsOf(path: string, parallel: number): Promise<Contender[]> {
  if (parallel > 1) {
    const batched = join(dirname(path), "llama-batched-bench");
    return ["-fa off", "-fa on"].map((setting) => batchedBench(batched, setting));
  }
  const { out: help } = await run([path, "--help"]);
  const repacking = help.includes("--run-time-repack") ? [" -rtr 0", " -rtr 1"] : [""];
  return ["-fa 0", "-fa 1"].flatMap((flash) =>
    repacking.map((repack) => llamaBench(path, flash + repack))
  );
}
