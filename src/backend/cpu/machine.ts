// How many threads and how much memory this process may really use. In a container the host's
// figures are far too high, and threads beyond the quota make decoding many times slower.

/** The text of a file under /proc or /sys, or undefined where there is none. */
export type ReadSystemFile = (path: string) => string | undefined;

/** The process's cgroup folder and those above it, in version 2 and in version 1. */
function cgroupFolders(read: ReadSystemFile, controller: string): string[] {
  return (read("/proc/self/cgroup") ?? "").split("\n").flatMap((line) => {
    const [, controllers, path] = line.match(/^\d+:([^:]*):(.*)$/) ?? [];
    if (controllers !== "" && !controllers?.split(",").includes(controller)) return [];
    const root = controllers ? `/sys/fs/cgroup/${controller}` : "/sys/fs/cgroup";
    const parts = path.split("/").filter(Boolean);
    return [root, ...parts.map((_, i) => [root, ...parts.slice(0, i + 1)].join("/"))];
  });
}

/** The least of the limits. What is absent, "max" or -1 is no limit. */
function least(limits: readonly number[]): number {
  return Math.min(...limits.filter((limit) => limit >= 0));
}

function cpuQuota(read: ReadSystemFile): number {
  return least(
    cgroupFolders(read, "cpu").map((folder) => {
      const [quota, period] = read(`${folder}/cpu.max`)?.split(" ") ??
        [read(`${folder}/cpu.cfs_quota_us`), read(`${folder}/cpu.cfs_period_us`)];
      return Number(quota) / Number(period);
    }),
  );
}

/** Hyperthreads of one core share its arithmetic, so they count once. */
function allowedCores(read: ReadSystemFile): number {
  const list = read("/proc/self/status")?.match(/^Cpus_allowed_list:\s*(\S+)/m)?.[1];
  const siblings: (string | undefined)[] = [];
  for (const range of list?.split(",") ?? []) {
    const [first, last = first] = range.split("-").map(Number);
    for (let cpu = first; cpu <= last; cpu++) {
      siblings.push(read(`/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`));
    }
  }
  // The mask can name CPUs that are offline or could be plugged in, and those have no topology.
  return new Set(siblings.filter(Boolean)).size || siblings.length || Infinity;
}

/** The least of the logical CPUs, the physical cores in the affinity mask, and the quota. */
export function defaultThreads(read: ReadSystemFile, logicalCpus: number): number {
  return Math.max(1, Math.floor(Math.min(logicalCpus, allowedCores(read), cpuQuota(read))));
}

function statistic(text: string | undefined, name: string): number {
  return Number(text?.match(new RegExp(`^${name}:?\\s+(\\d+)`, "m"))?.[1]);
}

/** Bytes that can be had without swapping, or Infinity if the system does not say. */
export function availableMemory(read: ReadSystemFile): number {
  const inCgroups = cgroupFolders(read, "memory").map((folder) => {
    const usage = read(`${folder}/memory.current`) ?? read(`${folder}/memory.usage_in_bytes`);
    const statistics = read(`${folder}/memory.stat`);
    const limit = least([
      ...["max", "high", "limit_in_bytes"].map((name) => Number(read(`${folder}/memory.${name}`))),
      // In version 1, the limit of a parent that the container cannot see.
      statistic(statistics, "hierarchical_memory_limit"),
    ]);
    // Cached files count as usage, but the system gives them up when it must.
    const [active, inactive] = ["active_file", "inactive_file"]
      .map((name) => statistic(statistics, `total_${name}`) || statistic(statistics, name) || 0);
    return Math.max(0, limit - Math.max(0, Number(usage ?? 0) - active - inactive));
  });
  return least([1024 * statistic(read("/proc/meminfo"), "MemAvailable"), ...inCgroups]);
}
