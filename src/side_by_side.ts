/** Works on one item a core at a time. A failure is thrown only once nothing is running. */
export async function sideBySide<T>(
  items: Iterable<T>,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const queue = [...items].values();
  const outcomes = await Promise.allSettled(
    Array.from({ length: navigator.hardwareConcurrency }, async () => {
      for (const item of queue) await work(item);
    }),
  );
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
