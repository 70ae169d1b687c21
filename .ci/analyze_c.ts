// Runs clang-tidy over every C file, once with the flags of each library that it is in.
import { SOURCES } from "../ffi/sources.ts";
import {
  COMMON_FLAGS,
  CORE,
  formatTarget,
  type Isa,
  ISA_FLAGS,
  kernelTarget,
} from "../ffi/targets.ts";

const kernels = (Object.keys(ISA_FLAGS) as Isa[]).map(kernelTarget);
// The source is the same for every quantized format.
const targets = [CORE, ...kernels, ...kernels.map((target) => formatTarget(target, "q4_k"))];
const queue = targets.flatMap(({ name, folder, flags }) =>
  Object.keys(SOURCES)
    .filter((file) => file.startsWith(`${folder}/`) && file.endsWith(".c"))
    .map((file) => [
      // In the kernels the analyzer takes minutes, and cannot see into their constant tables.
      ...folder === "core" ? [] : ["--checks=-clang-analyzer-*"],
      ...["--quiet", `ffi/${file}`, "--", ...COMMON_FLAGS, ...flags, "-Wall", "-Wextra"],
      ...name.startsWith("neon") ? ["--target=aarch64-linux-gnu"] : [],
    ])
).values();

await Promise.all(Array.from({ length: navigator.hardwareConcurrency }, async () => {
  for (const args of queue) {
    const { success, stdout, stderr } = await new Deno.Command("clang-tidy", { args }).output();
    if (success) continue;
    console.error(`clang-tidy ${args.join(" ")}`);
    for (const report of [stdout, stderr]) console.error(new TextDecoder().decode(report));
    Deno.exitCode = 1;
  }
}));
