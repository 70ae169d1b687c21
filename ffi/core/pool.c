// Each thread starts with a contiguous share of the tasks, so that it streams through memory, and
// then steals from the far end of the others' shares. A job waits for its tasks, never for a
// thread: one that the system has put aside holds nobody up unless it is in the middle of a task.
#include "pool.h"

#include <stdatomic.h>

#include "platform.h"

enum {
  // Pauses before a waiting thread starts to offer its core to others.
  BUSY_SPINS = 128,
  // Long enough to bridge the gap between two steps, slow sampling included, since waking up takes
  // as long as an op.
  AWAKE_MICROSECONDS = 3000,
};

typedef struct {
  // Tasks [low half, high half) are unclaimed.
  _Alignas(128) _Atomic uint64_t share;
  trd_pool *pool;
  trd_thread *thread;
  unsigned seen_epoch;
} worker;

struct trd_pool {
  // A thread reads these only while it holds a task, so they cannot change under it.
  trd_task *task;
  const void *job;
  _Atomic unsigned epoch;
  _Atomic bool stopping;
  _Atomic int sleepers;
  int threads;
  trd_gate *gate;
  _Alignas(128) _Atomic int unfinished;
  worker workers[];
};

static int claim(worker *owner, bool from_front) {
  uint64_t share = atomic_load(&owner->share);
  while ((uint32_t)share < share >> 32) {
    const uint64_t rest = from_front ? share + 1 : share - (1ULL << 32);
    if (atomic_compare_exchange_weak(&owner->share, &share, rest)) {
      return (int)(from_front ? (uint32_t)share : rest >> 32);
    }
  }
  return -1;
}

static void work(trd_pool *pool, int thread) {
  int finished = 0;
  for (int step = 0; step < pool->threads; step++) {
    worker *owner = &pool->workers[(thread + step) % pool->threads];
    for (int index; (index = claim(owner, step == 0)) >= 0; finished++) {
      pool->task(pool->job, index, thread);
    }
  }
  if (finished) atomic_fetch_sub(&pool->unfinished, finished);
}

static bool has_news(const void *argument) {
  const worker *self = argument;
  return atomic_load(&self->pool->epoch) != self->seen_epoch;
}

static void wait_for_news(worker *self) {
  for (int spin = 0; spin < BUSY_SPINS; spin++) {
    if (has_news(self)) return;
    spin_pause();
  }
  for (const int64_t end = trd_microseconds() + AWAKE_MICROSECONDS; trd_microseconds() < end;) {
    if (has_news(self)) return;
    trd_thread_yield();
  }
  atomic_fetch_add(&self->pool->sleepers, 1);
  trd_gate_wait(self->pool->gate, has_news, self);
  atomic_fetch_sub(&self->pool->sleepers, 1);
}

static void announce(trd_pool *pool) {
  atomic_fetch_add(&pool->epoch, 1);
  if (atomic_load(&pool->sleepers)) trd_gate_wake(pool->gate);
}

static void serve(void *argument) {
  worker *self = argument;
  trd_pool *pool = self->pool;
  for (;;) {
    wait_for_news(self);
    self->seen_epoch = atomic_load(&pool->epoch);
    if (atomic_load(&pool->stopping)) return;
    work(pool, (int)(self - pool->workers));
  }
}

static int64_t pool_bytes(int threads) {
  return (int64_t)(sizeof(trd_pool) + sizeof(worker) * threads);
}

trd_pool *trd_pool_create(int threads) {
  trd_pool *pool = trd_allocate(pool_bytes(threads));
  if (!pool) return NULL;
  pool->threads = threads;
  pool->gate = trd_gate_create();
  bool started = pool->gate;
  for (int i = 1; started && i < threads; i++) {
    pool->workers[i].pool = pool;
    pool->workers[i].thread = trd_thread_start(serve, &pool->workers[i]);
    started = pool->workers[i].thread;
  }
  if (started) return pool;
  trd_pool_destroy(pool);
  return NULL;
}

void trd_pool_destroy(trd_pool *pool) {
  atomic_store(&pool->stopping, true);
  announce(pool);
  for (int i = 1; i < pool->threads; i++) {
    if (pool->workers[i].thread) trd_thread_join(pool->workers[i].thread);
  }
  if (pool->gate) trd_gate_destroy(pool->gate);
  trd_release(pool, pool_bytes(pool->threads));
}

void trd_pool_run(trd_pool *pool, trd_task *task, const void *job, int count) {
  if (count <= 1 || pool->threads == 1) {
    for (int index = 0; index < count; index++) task(job, index, 0);
    return;
  }
  pool->task = task;
  pool->job = job;
  atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
  for (uint64_t i = 0, threads = pool->threads; i < threads; i++) {
    const uint64_t first = (count * i + threads - 1) / threads;
    const uint64_t end = (count * (i + 1) + threads - 1) / threads;
    atomic_store_explicit(&pool->workers[i].share, first | end << 32, memory_order_release);
  }
  announce(pool);
  work(pool, 0);
  for (unsigned spin = 0; atomic_load(&pool->unfinished); spin++) {
    if (spin < BUSY_SPINS) {
      spin_pause();
    } else {
      trd_thread_yield();
    }
  }
}
