import { assert } from "@std/assert";
import { CpuDevice } from "../../src/backend/cpu/device.ts";
import { Probe } from "../../src/backend/cpu/probe.ts";
import { NativeExecutor } from "../../src/backend/native/executor.ts";
import { embedTokens, linear } from "../../src/graph/ops.ts";
import { compile } from "../../src/graph/program.ts";
import { WEIGHT_FORMATS } from "../../src/graph/tensor.ts";

Deno.test("the products that benchmarks time are finite and far from subnormal", async () => {
  using device = await CpuDevice.open({});
  using probe = new Probe(device, 1 << 20);
  const options = { limits: { rows: 1, outputs: 1 }, cacheType: "f16" };
  for (const format of WEIGHT_FORMATS) {
    const x = embedTokens(probe.matrix("f32", 1, 256));
    const program = compile(linear(x, { matrix: probe.matrix(format, 16, 256) }));
    const executor = await NativeExecutor.load(device, program, options);
    const [sum] = await executor.run([{ tokens: [0], position: 0, pages: [], outputs: 1 }]);
    executor.dispose();
    // Its integer factor is below 2^30, so the product of its scales is above 2^-126.
    assert(Number.isFinite(sum) && Math.abs(sum) > 2 ** -96, `${format} gives ${sum}`);
  }
});
