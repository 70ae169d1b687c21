import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { loadModel } from "../../mod.ts";
import { expectedRows, fakeEngine } from "./fake_executor.ts";

/** Prompts with different `first` tokens have nothing in common. */
const text = (length, first = 0) => Array.from({ length }, (_, i) => first + i);

Deno.test("concurrent calls share their steps", async () => {
  const { executor, run } = fakeEngine();
  await Promise.all([1, 2, 3].map((first) => run({ prompt: text(5, first), generate: 2 })));
  const thrice = (segment) => [segment, segment, segment];
  assertEquals(executor.steps, [[0, 5], [5, 1], [6, 1]].map(thrice));
});

Deno.test("a long prompt is cut into chunks while another job decodes in every step", async () => {
  const { executor, run } = fakeEngine({ rows: 33 });
  let long;
  executor.duringStep = () => void (long ??= run({ prompt: text(70, 9) }));
  await run({ prompt: text(2), generate: 4 });
  assertEquals((await long).error, undefined);
  assertEquals(executor.steps.slice(1), [
    [[2, 1], [0, 32]],
    [[3, 1], [32, 32]],
    [[4, 1], [64, 6]],
    [[5, 1]],
  ]);
});

for (const windows of [[0], [0, 20]]) {
  Deno.test(`a second turn computes only its new tokens, with windows ${windows}`, async () => {
    const { executor, run } = fakeEngine({ windows });
    const { tokens } = await run({ prompt: text(300), generate: 10 });
    // A template often spells the end of a reply differently from how it was generated.
    const job = { prompt: [...tokens.slice(0, -2), 7, 8, 9] };
    const { reused, rows } = await run(job);
    assertEquals([reused, executor.steps.at(-1)], [308, [[308, 3]]]);
    assertEquals(rows, expectedRows(job, windows));
  });
}

Deno.test("a repeated prompt computes only its last token, unless reuse is off", async () => {
  for (const [promptCacheBytes, reused] of [[1, 99], [0, 0]]) {
    const { run } = fakeEngine({ promptCacheBytes });
    await run({ prompt: text(100) });
    assertEquals((await run({ prompt: text(100) })).reused, reused);
  }
});

Deno.test("whole pages are reused even when finished caches fill the memory", async () => {
  const { run } = fakeEngine({ cacheBytes: 4 });
  await run({ prompt: text(60, 500) });
  await run({ prompt: text(150) });
  assertEquals((await run({ prompt: text(160) })).reused, 128);
});

Deno.test("finished caches keep within their budget, and the oldest goes first", async () => {
  const { executor, run } = fakeEngine({ promptCacheBytes: 4 });
  for (const first of [1, 2, 3]) await run({ prompt: text(100, first) });
  assertEquals((await run({ prompt: text(100, 2) })).reused, 99);
  assertEquals((await run({ prompt: text(100, 1) })).reused, 0);
  assertEquals(executor.usedBytes, 4);
});

Deno.test("concurrent prompts compute a long common prefix once", async () => {
  for (const rows of [128, 2048]) {
    const { executor, run } = fakeEngine({ rows });
    const jobs = [1, 2, 3].map((last) => run({ prompt: [...text(330), last], generate: 1 }));
    assertEquals((await Promise.all(jobs)).map(({ reused }) => reused), [0, 330, 330]);
    assertEquals(executor.rowsComputed, 330 + 3 * 2);
  }
});

Deno.test("a job does not wait for a prefix that has left another's window", async () => {
  const { executor, run } = fakeEngine({ windows: [20], rows: 512 });
  const first = run({ prompt: text(400), generate: 50 });
  await run({ prompt: text(100) });
  assertEquals(executor.steps[1], [[400, 1], [0, 100]]);
  await first;
});

Deno.test("when memory runs out the younger job gives way, and later goes on", async () => {
  const { executor, run } = fakeEngine({ cacheBytes: 3 });
  const jobs = [1, 2].map((first) => ({ prompt: text(60, first), generate: 100 }));
  const outcomes = await Promise.all(jobs.map(run));
  assertEquals(outcomes.map(({ rows }) => rows), jobs.map((job) => expectedRows(job, [0])));
  const starts = executor.steps.flat().filter(([position]) => position === 0);
  assertEquals(starts.length, 3);
});

Deno.test("a job that gives way is taken out of the step that was being planned", async () => {
  const { executor, run } = fakeEngine({ cacheBytes: 3, rows: 512 });
  // The second waits a step for the first's prefix, by when the third is decoding.
  const jobs = [{ prompt: text(128) }, { prompt: text(150) }, { prompt: [7], generate: 2 }];
  const outcomes = await Promise.all(jobs.map(run));
  assertEquals(executor.steps.slice(0, 3), [[[0, 128], [0, 1]], [[128, 22]], [[0, 2]]]);
  assertEquals(outcomes.map(({ rows }) => rows), jobs.map((job) => expectedRows(job, [0])));
});

Deno.test("a job too long for the memory fails alone, and says how far it got", async () => {
  const { run } = fakeEngine({ cacheBytes: 3 });
  const [long, short] = await Promise.all([run({ prompt: text(300) }), run({ prompt: [5] })]);
  assertEquals([long.error.code, short.error], ["out_of_memory", undefined]);
  assertStringIncludes(long.error.message, "past 192 tokens");
  assertEquals(Object.keys(long.error).sort(), ["code", "name"]);
});

Deno.test("sliding layers run any length in the memory of their window", async () => {
  const { run } = fakeEngine({ windows: [64], cacheBytes: 3, rows: 512 });
  const job = { prompt: text(2000), generate: 200 };
  assertEquals((await run(job)).rows, expectedRows(job, [64]));
});

Deno.test("a failed step does not fail the jobs that were waiting", async () => {
  const { executor, run } = fakeEngine({ outputs: 1 });
  const failure = new Error("broken");
  executor.duringStep = (step) => step === 0 && Promise.reject(failure);
  const outcomes = await Promise.all([run({ prompt: [1] }), run({ prompt: [2] })]);
  assertEquals(outcomes.map(({ error }) => error), [failure, undefined]);
});

Deno.test("the cache of a job whose callback threw is not reused", async () => {
  const { run } = fakeEngine();
  const failure = new Error("not finite");
  const onRow = () => {
    throw failure;
  };
  assertEquals((await run({ prompt: text(100), onRow })).error, failure);
  assertEquals((await run({ prompt: text(100) })).reused, 0);
});

Deno.test("a job with no position to score is refused", async () => {
  const { run } = fakeEngine();
  for (
    const job of [{ prompt: [] }, ...[-1, 2].map((at) => ({ prompt: [1, 2], firstOutput: at }))]
  ) {
    assertEquals((await run(job)).error.code, "invalid_argument");
  }
});

Deno.test("a job aborted in the queue never starts", async () => {
  const { executor, run } = fakeEngine({ outputs: 1 });
  const controller = new AbortController();
  executor.duringStep = () => controller.abort("gone");
  const [, queued, late] = await Promise.all([
    run({ prompt: text(3), generate: 1 }),
    run({ prompt: text(9, 5), signal: controller.signal }),
    run({ prompt: text(9, 5), signal: AbortSignal.abort() }),
  ]);
  assertEquals([queued.error.code, queued.error.cause], ["aborted", "gone"]);
  assertEquals(late.error.code, "aborted");
  assertEquals([executor.steps, executor.cancels], [[[[0, 3]], [[3, 1]]], 0]);
});

Deno.test("an abort is heard at once, and cancels the step only if nobody needs it", async () => {
  const { engine, executor, run } = fakeEngine();
  const [started, held] = [Promise.withResolvers(), Promise.withResolvers()];
  executor.duringStep = () => (started.resolve(), held.promise);
  const controllers = [new AbortController(), new AbortController()];
  const jobs = controllers.map(({ signal }, i) => run({ prompt: text(4, i), signal }));
  await started.promise;
  for (const [i, controller] of controllers.entries()) {
    controller.abort();
    assertEquals([(await jobs[i]).error.code, executor.cancels], ["aborted", i]);
  }
  held.resolve();
  const next = { prompt: text(5) };
  assertEquals((await run(next)).rows, expectedRows(next, [0]));
  await engine.close();
  assertEquals(executor.faults, []);
});

Deno.test("a late abort harms neither the next job nor the cached prefix", async () => {
  const { executor, run } = fakeEngine();
  const controller = new AbortController();
  await run({ prompt: text(100), signal: controller.signal });
  executor.duringStep = () => controller.abort();
  assertEquals((await run({ prompt: text(110), generate: 3 })).reused, 100);
  assertEquals(executor.cancels, 0);
});

Deno.test("close() fails every job, waits for the step, and refuses later jobs", async () => {
  const { engine, executor, run } = fakeEngine({ outputs: 1 });
  await run({ prompt: text(70) });
  const [started, held] = [Promise.withResolvers(), Promise.withResolvers()];
  executor.duringStep = () => (started.resolve(), held.promise);
  const jobs = [run({ prompt: [8] }), run({ prompt: [9] })];
  await started.promise;
  let closed = false;
  const closing = engine.close().then(() => closed = true);
  for (const job of [...jobs, run({ prompt: [7] })]) {
    assertEquals((await job).error.code, "disposed");
  }
  assert(!closed && executor.cancels > 0);
  held.resolve();
  await closing;
  assertEquals([executor.live.size, executor.faults], [0, []]);
});

Deno.test("timers fire while a model generates without a pause", async () => {
  await using model = await loadModel(`${import.meta.dirname}/../fixtures/tiny/llama/model.gguf`);
  let fired = false;
  setTimeout(() => fired = true);
  for (let calls = 0; calls < 1000 && !fired; calls++) await model.logits([1, 2, 3]);
  assert(fired);
});
