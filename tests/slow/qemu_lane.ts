import { assertEquals, assertMatch } from "@std/assert";
import { notInstalled, testUnless, unset } from "../support/extras.ts";
import {
  assertUsualBitsIn,
  NO_INLINING,
  NOT_LINUX_X86,
  printedJson,
  run,
  script,
  STRICT,
} from "./support.ts";

const MODEL = `${import.meta.dirname}/../fixtures/tiny/llama`;

/** The command for a model's logits, on an emulated CPU if one is named. */
function logitsOn(cpu) {
  const deno = cpu && ["qemu-x86_64", "-cpu", cpu, Deno.execPath()];
  const options = ["-m", MODEL, "--quantize", "q8_0", "--ids", "1,2,3,4,5", "--json"];
  return [...script("src/cli/main.ts", deno), "logits", ...options];
}

const noX86 = NOT_LINUX_X86 || notInstalled("qemu-x86_64");

for (const [cpu, isa] of [["Nehalem", "scalar"], ["Haswell", "avx2"]]) {
  testUnless(
    noX86,
    `on ${cpu} a model runs with the ${isa} kernels and the same bits`,
    async () => {
      const { logits, runtime } = await printedJson(logitsOn(cpu));
      assertEquals(runtime.isa, isa);
      assertEquals(logits, (await printedJson(logitsOn())).logits);
    },
  );

  testUnless(noX86, `on ${cpu} asking for avx512 is an error that says what there is`, async () => {
    const { code, stderr } = await run([...logitsOn(cpu), "--isa", "avx512"]);
    assertEquals(code, 1, stderr);
    assertMatch(stderr, RegExp(`instruction set avx512: this CPU has only (.*, )?${isa}\n`));
  });
}

const noArm = NOT_LINUX_X86 || notInstalled("qemu-aarch64") ||
  notInstalled("aarch64-linux-gnu-gcc") || unset("TROODON_ARM_DENO");

for (const [isa, flags] of [["neon", STRICT], ["scalar", [...STRICT, ...NO_INLINING]]]) {
  testUnless(noArm, `${isa} on Arm gives the bits of x86`, async () => {
    const qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"];
    await assertUsualBitsIn({
      isa,
      deno: [...qemu, Deno.env.get("TROODON_ARM_DENO")],
      env: { CC: "aarch64-linux-gnu-gcc", TROODON_CFLAGS: flags.join(" ") },
    });
  });
}
