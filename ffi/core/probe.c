#include "engine.h"

typedef struct {
  const trd_kernels *kernels;
  const uint8_t *memory;
  size_t share;
  double *work;
  int kind;
} probe_job;

static void probe_task(const void *argument, int index, int thread) {
  const probe_job *job = argument;
  job->work[index] = job->kernels->probe(job->kind, job->memory + index * job->share, job->share);
}

double trd_probe(trd_engine *engine, int32_t kind, const uint8_t *memory, int64_t bytes) {
  double work[TRD_MAX_THREADS];
  const probe_job job = {engine->kernels, memory, bytes / engine->threads / 64 * 64, work, kind};
  trd_pool_run(engine->pool, probe_task, &job, engine->threads);
  double total = 0;
  for (int i = 0; i < engine->threads; i++) total += work[i];
  return total;
}
