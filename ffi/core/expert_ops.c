// Routing rows to experts, and combining what the experts return.
//
// A row of routes is `choices` expert ids, rising and stored as floats, then as many weights.
#include <string.h>

#include "engine.h"

typedef struct {
  const op_call *call;
  // [rows, experts]
  float *weights;
} route_job;

// The largest of the logits that rank after `previous`: lower, or equal with a higher id.
static int next_best(const float *logits, int count, int previous) {
  int best = -1;
  for (int i = 0; i < count; i++) {
    const bool after = previous < 0 || logits[i] < logits[previous] ||
                       (logits[i] == logits[previous] && i > previous);
    if (after && (best < 0 || logits[i] > logits[best])) best = i;
  }
  return best;
}

static void route_row(const void *argument, size_t row) {
  const route_job *job = argument;
  const trd_route *op = job->call->arguments;
  const trd_kernels *kernels = job->call->engine->kernels;
  const float *logits = op->in + row * op->experts;
  float *weights = job->weights + row * op->experts;
  float *ids = op->out + row * 2 * op->choices;
  const float max = kernels->largest(logits, op->experts);
  float total = kernels->exponentiate(logits, op->experts, max, 1, weights);

  // NaN has no order. Any valid ids will do, since the weights carry the NaN onwards.
  for (int count = 0, id = -1; count < op->choices; count++) {
    id = __builtin_isnan(max) ? count : next_best(logits, op->experts, id);
    int at = count;
    for (; at > 0 && ids[at - 1] > (float)id; at--) ids[at] = ids[at - 1];
    ids[at] = (float)id;
  }
  if (op->renormalize) {
    total = 0;
    for (int i = 0; i < op->choices; i++) total += weights[(int)ids[i]];
  }
  for (int i = 0; i < op->choices; i++) ids[op->choices + i] = weights[(int)ids[i]] / total;
}

trd_status trd_run_route(const op_call *call) {
  const trd_route *op = call->arguments;
  const route_job job = {
      call, trd_reserve(&call->engine->plan, sizeof(float) * call->rows * op->experts)};
  if (!job.weights) return TRD_STATUS_NO_MEMORY;
  trd_each_row(call->engine, route_row, &job, call->rows, op->experts * op->choices);
  return TRD_STATUS_OK;
}

static void combine_row(const void *job, size_t row) {
  const op_call *call = job;
  const trd_combine *op = call->arguments;
  const float *weights = op->routes + (2 * row + 1) * op->choices;
  float *out = op->out + row * op->width;
  memset(out, 0, sizeof(float) * op->width);
  for (int i = 0; i < op->choices; i++) {
    call->engine->kernels->accumulate(op->in + (row * op->choices + i) * op->width, weights[i],
                                      op->width, out);
  }
}

trd_status trd_run_combine(const op_call *call) {
  const trd_combine *op = call->arguments;
  trd_each_row(call->engine, combine_row, call, call->rows, op->width * op->choices);
  return TRD_STATUS_OK;
}
