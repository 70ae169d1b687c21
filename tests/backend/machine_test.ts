import { assertEquals } from "@std/assert";
import { CpuDevice } from "../../src/backend/cpu/device.ts";
import { availableMemory, defaultThreads } from "../../src/backend/cpu/machine.ts";
import { notInstalled, testUnless } from "../support/extras.ts";

const ROOT = "/sys/fs/cgroup";
const GIB = 2 ** 30;
const V2 = { "/proc/self/cgroup": "0::/pod/app" };
const V1 = {
  "/proc/self/cgroup": "5:cpuset:/other\n4:memory:/pod/app\n2:cpu,cpuacct:/pod/app\n0::/",
};

const reading = (...files) => (path) => Object.assign({}, ...files)[path]?.toString();
const affinity = (list) => ({
  "/proc/self/status": `Cpus_allowed:\tff\nCpus_allowed_list:\t${list}`,
});
const quotaV2 = (folder, text) => ({ [`${ROOT}${folder}/cpu.max`]: text });
const quotaV1 = (folder, quota) => ({
  [`${ROOT}/cpu${folder}/cpu.cfs_quota_us`]: quota,
  [`${ROOT}/cpu${folder}/cpu.cfs_period_us`]: 100000,
});
/** Eight CPUs on four cores. */
const HYPERTHREADS = Object.fromEntries(Array.from({ length: 8 }, (_, cpu) => [
  `/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`,
  `${cpu % 4},${cpu % 4 + 4}`,
]));

const THREADS_OF_EIGHT_CPUS = [
  ["no system files", 8],
  ["a quota of 2", 2, V2, quotaV2("/pod/app", "200000 100000")],
  ["a quota of 2.9", 2, V2, quotaV2("/pod/app", "145000 50000")],
  ["a quota of 0.5", 1, V2, quotaV2("/pod/app", "50000 100000")],
  ["a quota of 64", 8, V2, quotaV2("/pod/app", "6400000 100000")],
  ["no quota", 8, V2, quotaV2("/pod/app", "max 100000")],
  ["a parent's lower quota", 3, V2, quotaV2("/pod", "3 1"), quotaV2("/pod/app", "6 1")],
  ["a quota in a cgroup namespace", 2, { "/proc/self/cgroup": "0::/" }, quotaV2("", "2 1")],
  ["a version 1 quota", 3, V1, quotaV1("/pod/app", 300000), quotaV1("/other", 100000)],
  ["no version 1 quota", 8, V1, quotaV1("/pod/app", -1)],
  ["a version 1 parent's quota", 2, V1, quotaV1("/pod", 200000), quotaV1("/pod/app", -1)],
  ["a version 1 cgroup mounted as the root", 2, V1, quotaV1("", 200000)],
  ["an affinity mask", 4, affinity("0,2-3,7")],
  ["hyperthreads", 4, affinity("0-7"), HYPERTHREADS],
  ["a mask of sibling hyperthreads", 2, affinity("0-1,4-5"), HYPERTHREADS],
  ["a mask with CPUs that are not plugged in", 4, affinity("0-127"), HYPERTHREADS],
  ["a mask under a higher quota", 1, affinity("5"), HYPERTHREADS, V2, quotaV2("/pod", "2 1")],
];
for (const [situation, threads, ...files] of THREADS_OF_EIGHT_CPUS) {
  Deno.test(`with ${situation}, the default number of threads on 8 CPUs is ${threads}`, () => {
    assertEquals(defaultThreads(reading(...files), 8), threads);
  });
}

const HOST = { "/proc/meminfo": `MemTotal: 99999999 kB\nMemAvailable:   ${16 * 2 ** 20} kB` };
const memory = (folder, values) =>
  Object.fromEntries(
    Object.entries(values).map(([name, value]) => [
      `${ROOT}${folder}/memory.${name}`,
      typeof value === "number" ? value * GIB : value,
    ]),
  );
const V1_UNLIMITED = "9223372036854771712";

const AVAILABLE_GIB = [
  ["no system files", Infinity],
  ["no limit", 16, HOST, V2, memory("/pod/app", { max: "max", high: "max", current: 1 })],
  ["a limit", 3, HOST, V2, memory("/pod/app", { max: 4, current: 1 })],
  ["a limit above the host's memory", 16, HOST, V2, memory("/pod/app", { max: 64, current: 1 })],
  ["usage over the limit", 0, HOST, V2, memory("/pod/app", { max: 4, current: 5 })],
  ["a throttling limit", 1, HOST, V2, memory("/pod/app", { max: "max", high: 2, current: 1 })],
  [
    "a fuller parent",
    1,
    HOST,
    V2,
    memory("/pod", { max: 8, current: 7 }),
    memory("/pod/app", { max: 4 }),
  ],
  [
    "cached files",
    3,
    HOST,
    V2,
    memory("/pod", { max: 4, current: 4, stat: `inactive_file ${2 * GIB}\nactive_file ${GIB}` }),
  ],
  ["no version 1 limit", 16, HOST, V1, memory("/memory/pod", { limit_in_bytes: V1_UNLIMITED })],
  [
    "a version 1 limit",
    3,
    HOST,
    V1,
    memory("/memory/pod", {
      limit_in_bytes: 4,
      usage_in_bytes: 3,
      stat: `inactive_file 1\ntotal_inactive_file ${2 * GIB}`,
    }),
  ],
  [
    "a hidden version 1 parent",
    2,
    HOST,
    V1,
    memory("/memory", {
      limit_in_bytes: V1_UNLIMITED,
      stat: `hierarchical_memory_limit ${2 * GIB}`,
    }),
  ],
];
for (const [situation, gib, ...files] of AVAILABLE_GIB) {
  Deno.test(`with ${situation}, ${gib} GiB of memory is available`, () => {
    assertEquals(availableMemory(reading(...files)), gib * GIB);
  });
}

testUnless(
  notInstalled("taskset"),
  "under taskset with one CPU, a model runs on one thread",
  async () => {
    // A first build would take longer on the one CPU.
    using _built = await CpuDevice.open();
    const [, cpu] = Deno.readTextFileSync("/proc/self/status").match(/Cpus_allowed_list:\s*(\d+)/);
    const root = `${import.meta.dirname}/../..`;
    const model = `${root}/tests/fixtures/tiny/llama/model.gguf`;
    const troodon = [Deno.execPath(), "run", "-A", `${root}/src/cli/main.ts`];
    const args = ["-c", cpu, ...troodon, "logits", "-m", model, "--ids", "1,2", "--json"];
    const { stdout } = new Deno.Command("taskset", { args, stderr: "inherit" }).outputSync();
    assertEquals(JSON.parse(new TextDecoder().decode(stdout)).runtime.threads, 1);
  },
);
