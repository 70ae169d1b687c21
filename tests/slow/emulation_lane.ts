import { createHash } from "node:crypto";
import { jetsTarget } from "../../ffi/jets/library.ts";
import { ISA_FLAGS } from "../../ffi/targets.ts";
import { CpuDevice } from "../../src/backend/cpu/device.ts";
import { CpuJetDevice } from "../../src/jets/cpu_device.ts";
import { JetRunner } from "../../src/jets/jets.ts";
import { fingerprint } from "../backend/fingerprint.ts";
import { jetsFingerprint } from "../jets/fingerprint.ts";
import { testUnless } from "../support/extras.ts";
import { NATIVE_ISAS } from "../support/isas.ts";
import { assertUsualBits, assertUsualJetBits, NO_INLINING, run } from "./support.ts";

const HEADER = `${import.meta.dirname}/emulated_x86.h`;
// Libraries are cached by their flags, so the flags must change when the header does.
const version = createHash("sha256").update(Deno.readFileSync(HEADER)).digest("hex");

const missing = !NATIVE_ISAS.includes("avx2") && "this CPU lacks AVX2" ||
  (await run(["cc", "-E", "-include", "simde/simde-arch.h", "-xc", "/dev/null"])).code !== 0 &&
    "SIMDe is not installed";

for (const isa of ["avxvnni", "avx512bw", "avx512", "amx"]) {
  testUnless(missing, `${isa}, emulated on AVX2, gives the same bits`, async () => {
    const flags = [
      ...ISA_FLAGS[isa].filter((flag) => flag.startsWith("-D") || ISA_FLAGS.avx2.includes(flag)),
      ...NO_INLINING,
      ...["-O1", "-include", HEADER, `-DHEADER_${version}`],
    ];
    const emulated = { ...jetsTarget(isa), name: `emulated-${isa}-jets`, flags };
    await using jets = new JetRunner(await CpuJetDevice.open({ isa }, emulated));
    await assertUsualJetBits(await jetsFingerprint(jets));
    const target = { name: `emulated-${isa}`, folder: "kernels", flags };
    using device = await CpuDevice.open({ isa }, target);
    await assertUsualBits(await fingerprint(device));
  });
}
