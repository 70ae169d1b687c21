import { assertEquals } from "@std/assert";
import { CUDA_HOST } from "../../cuda/library.ts";
import { compile } from "../../ffi/compile.ts";
import { jetsTarget } from "../../ffi/jets/library.ts";
import { COMMON_FLAGS, CORE, formatTarget, kernelTarget } from "../../ffi/targets.ts";
import { notInstalled, temporaryFolder, testUnless } from "../support/extras.ts";
import { NATIVE_ISAS } from "../support/isas.ts";
import {
  assertUsualBitsIn,
  NO_INLINING,
  NO_ZIG,
  NOT_LINUX_X86,
  STRICT,
  X86_ISAS,
  ZIG,
} from "./support.ts";

// The others share all but a few lines with one of these, and each takes a minute.
const DISTINCT_ISAS = NATIVE_ISAS.filter((isa, i) =>
  !["avxvnni", "avx512bw", "avx512"].includes(isa) || i === NATIVE_ISAS.length - 1
);

for (const isa of DISTINCT_ISAS) {
  testUnless(notInstalled("clang"), `clang builds ${isa} cleanly, with the same bits`, async () => {
    // A loop that clang leaves rolled costs only speed.
    const flags = [...STRICT, "-Wno-pass-failed"].join(" ");
    await assertUsualBitsIn({ isa, env: { CC: "clang", TROODON_CFLAGS: flags } });
  });
}

const MAGIC = { linux: "7f454c46", darwin: "cffaedfe", windows: "4d5a" };

/** Builds the libraries as a user's first run would, but with warnings as errors. */
async function assertBuilds(compiler, os, isas, extraFlags) {
  using folder = temporaryFolder();
  const here = () => Array.from(Deno.readDirSync("."), ({ name }) => name);
  const before = here();
  const kernels = isas.map(kernelTarget);
  // Formats differ only in their unpacker, which has nothing of the system in it.
  const formats = kernels.flatMap((target) =>
    ["q8_0", "q4_k"].map((format) => formatTarget(target, format))
  );
  const jets = [isas[0], isas.at(-1)].map(jetsTarget);
  // Its launches leave out the fields that are zero.
  const cuda = { ...CUDA_HOST, flags: ["-Wno-missing-field-initializers"] };
  const gpu = os !== "darwin" && isas === X86_ISAS ? [cuda] : [];
  for (const target of [CORE, ...kernels, ...formats, ...jets, ...gpu]) {
    const path = `${folder.path}/${target.name}`;
    const flags = [...COMMON_FLAGS, ...STRICT, ...target.flags, ...extraFlags];
    await compile({ ...target, flags }, compiler, path, {}, os);
    assertEquals(Deno.readFileSync(path).slice(0, MAGIC[os].length / 2).toHex(), MAGIC[os]);
  }
  assertEquals(here(), before, "a build leaves nothing in the current folder");
}

testUnless(
  NOT_LINUX_X86 || notInstalled("gcc"),
  "gcc builds for every x86 instruction set cleanly",
  async () => {
    // A new thread on macOS has 512 KiB of stack, for a few nested frames.
    await assertBuilds(["gcc"], "linux", X86_ISAS, ["-Wstack-usage=131072", "-Wl,-z,defs"]);
  },
);

for (const [os, name] of [["darwin", "macos"], ["windows", "windows"]]) {
  for (const [arch, isas] of [["x86_64", X86_ISAS], ["aarch64", ["scalar", "neon"]]]) {
    testUnless(NO_ZIG, `zig builds and links for ${arch}-${name}`, async () => {
      // The code is never run, and optimizing it is most of the time.
      const quick = [...NO_INLINING, "-O0", "-g0", "-fno-sanitize=undefined"];
      await assertBuilds([...ZIG, "cc", "-target", `${arch}-${name}`], os, isas, quick);
    });
  }
}
