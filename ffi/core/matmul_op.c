// Cuts a matmul into tasks. A slot is one product of a row with one expert's matrix; a plain matmul
// has one expert. Slots are sorted by expert and grouped into runs, and a task multiplies one run
// by a few columns of one target.
#include <string.h>

#include "engine.h"

enum { TASKS_PER_THREAD = 8, LEAST_SPLIT_ROWS = 32, MOST_STREAMED_ROWS = 32 };
enum { STRIP_PANELS = TRD_STRIP_COLUMNS / TRD_PANEL_COLUMNS };

typedef struct {
  int first_slot;
  int rows;
  int expert;
  // Where its activations start, among those of a tap.
  size_t codes;
} run;

typedef struct {
  trd_engine *engine;
  const trd_matmul *op;
  const trd_format_kernels *kernels;
  // By tap and then by slot: the input, and what `quantize` returned for it.
  const float **inputs;
  float *factors;
  // By slot: which row of the output it fills, and its run.
  int *results;
  int *run_indices;
  size_t slots;
  run *runs;
  uint8_t *codes;
  size_t tap_bytes;
  int depth;
  int task_columns;
  int tasks_per_run;
} matmul_job;

static int expert_of(const trd_matmul *op, int product) {
  if (!op->routes) return 0;
  return (int)op->routes[(size_t)product / op->choices * op->choices + product];
}

// A counting sort, so rows keep their order within an expert. Leaves each expert's end in `ends`.
static void sort_slots(const matmul_job *job, int slots, int experts, int *ends) {
  const trd_matmul *op = job->op;
  memset(ends, 0, sizeof(int) * (experts + 1));
  for (int product = 0; product < slots; product++) ends[expert_of(op, product) + 1]++;
  for (int expert = 0; expert < experts; expert++) ends[expert + 1] += ends[expert];
  for (int product = 0; product < slots; product++) {
    const int slot = ends[expert_of(op, product)]++;
    job->results[slot] = product;
  }
}

static void find_inputs(const matmul_job *job, const int32_t *positions, const float *zeros) {
  const trd_matmul *op = job->op;
  for (size_t slot = 0; slot < job->slots; slot++) {
    const int row = job->results[slot] / op->choices;
    const size_t input = op->input_per_choice ? job->results[slot] : row;
    for (int tap = 0; tap < op->taps; tap++) {
      const int64_t back = (int64_t)(op->taps - 1 - tap) * op->dilation;
      const bool is_before = back > 0 && back > min_int(positions[row], row);
      job->inputs[tap * job->slots + slot] =
          is_before ? zeros : op->in + (input - back) * job->depth;
    }
  }
}

static int group_runs(matmul_job *job, int experts, const int *ends, int most_rows) {
  int count = 0;
  for (int expert = 0, slot = 0; expert < experts; expert++) {
    for (; slot < ends[expert]; count++) {
      const int rows = min_int(most_rows, ends[expert] - slot);
      job->runs[count] = (run){slot, rows, expert, job->tap_bytes};
      if (job->kernels->quantize) {
        job->tap_bytes += (job->kernels->code_bytes(rows, job->depth) + 63) / 64 * 64;
      }
      for (int row = 0; row < rows; row++) job->run_indices[slot++] = count;
    }
  }
  return count;
}

static uint8_t *codes_of(const matmul_job *job, const run *own, size_t tap) {
  return job->codes ? job->codes + tap * job->tap_bytes + own->codes : NULL;
}

static void quantize_input(const void *argument, size_t input) {
  const matmul_job *job = argument;
  const size_t slot = input % job->slots;
  const run *own = &job->runs[job->run_indices[slot]];
  const size_t row = slot - own->first_slot;
  job->factors[input] = job->kernels->quantize(job->inputs[input], job->depth, (int)row, own->rows,
                                               codes_of(job, own, input / job->slots));
}

static int panels_of(const trd_target *target) {
  return round_up(target->matrix->columns, TRD_STRIP_COLUMNS) / TRD_PANEL_COLUMNS;
}

static int tasks_of(const trd_target *target, int task_columns) {
  return divide_up(panels_of(target), task_columns / TRD_PANEL_COLUMNS);
}

static int count_tasks(const trd_matmul *op, int task_columns) {
  int count = 0;
  for (int i = 0; i < op->target_count; i++) count += tasks_of(&op->targets[i], task_columns);
  return count;
}

// The first results' lines arrive while the sums are made. `finish` asks for the others.
static void prefetch_results(const matmul_job *job, const run *own, const trd_target *target,
                             trd_panel_set panels) {
  for (int row = 0; row < min_int(own->rows, ROWS_AHEAD); row++) {
    const float *out =
        target->out + (size_t)job->results[own->first_slot + row] * target->matrix->columns;
    for (int i = 0; i < panels.count; i++) {
      __builtin_prefetch(out + panels.first + (size_t)i * panels.step, 1);
    }
  }
}

static void write_results(const matmul_job *job, const run *own, const trd_target *target,
                          trd_panel_set panels, const float *sums) {
  const trd_matrix *matrix = target->matrix;
  const size_t entries = (size_t)own->expert * matrix->columns;
  trd_finish finish = {
      .scale = target->scale ? target->scale + entries : NULL,
      .bias = target->bias ? target->bias + entries : NULL,
      .factors = matrix->format == TRD_FORMAT_TERNARY ? job->factors + own->first_slot : NULL,
      .places = job->results + own->first_slot,
      .divisor = target->divisor,
      .rows = own->rows,
      .columns = matrix->columns,
  };
  for (int i = 0; i < panels.count; i += STRIP_PANELS) {
    finish.panels = (trd_panel_set){panels.first + i * panels.step, panels.step,
                                    min_int(STRIP_PANELS, panels.count - i)};
    job->engine->kernels->finish(&finish, sums + sums_index(own->rows, i * TRD_PANEL_COLUMNS),
                                 target->out);
  }
}

static bool takes_strips(const matmul_job *job, int rows) {
  return job->kernels->multiply_strips && rows >= job->kernels->least_strips_rows;
}

static void multiply_any(const matmul_job *job, trd_product product) {
  if (takes_strips(job, product.rows)) {
    job->kernels->multiply_strips(&product);
    return;
  }
  for (int left = product.columns; left > 0; left -= TRD_STRIP_COLUMNS) {
    product.columns = min_int(left, TRD_STRIP_COLUMNS);
    job->kernels->multiply(&product);
    product.panels += STRIP_PANELS * product.panel_bytes;
    product.sums += sums_index(product.rows, TRD_STRIP_COLUMNS);
  }
}

// With few rows, a task's panels lie far apart and the next task takes up where each one ends. That
// makes long streams, which the CPU prefetches best. An odd number of tasks take part, since
// streams that are a large power of two apart compete for the same places in the caches.
static trd_panel_set panels_of_task(const matmul_job *job, const trd_target *target, int rows,
                                    int task) {
  const int most_panels = job->task_columns / TRD_PANEL_COLUMNS;
  const int spread_tasks = (tasks_of(target, job->task_columns) - 1) | 1;
  if (rows <= MOST_STREAMED_ROWS && most_panels <= STRIP_PANELS && task < spread_tasks) {
    return (trd_panel_set){task * TRD_PANEL_COLUMNS, spread_tasks * TRD_PANEL_COLUMNS, most_panels};
  }
  return (trd_panel_set){task * job->task_columns, TRD_PANEL_COLUMNS,
                         min_int(most_panels, panels_of(target) - task * most_panels)};
}

static void multiply_task(const void *argument, int index, int thread) {
  const matmul_job *job = argument;
  const run *own = &job->runs[index / job->tasks_per_run];
  const trd_target *target = job->op->targets;
  int task = index % job->tasks_per_run;
  for (; task >= tasks_of(target, job->task_columns); target++) {
    task -= tasks_of(target, job->task_columns);
  }
  const trd_panel_set set = panels_of_task(job, target, own->rows, task);
  const size_t stride = column_bytes(target->matrix->format, job->depth);
  prefetch_results(job, own, target, set);
  thread_scratch *scratch = &job->engine->scratch[thread];
  memset(scratch->sums, 0,
         sizeof(float) * own->rows * round_up(set.count, STRIP_PANELS) * TRD_PANEL_COLUMNS);
  for (size_t tap = 0, taps = job->op->taps; tap < taps; tap++) {
    const size_t input = tap * job->slots + own->first_slot;
    const size_t column =
        (own->expert * taps + tap) * panels_of(target) * TRD_PANEL_COLUMNS + set.first;
    multiply_any(job, (trd_product){
                          .x = job->inputs + input,
                          .codes = codes_of(job, own, tap),
                          .panels = target->matrix->panels + column * stride,
                          .sums = scratch->sums,
                          .scratch = scratch->kernel,
                          .rows = own->rows,
                          .columns = set.count * TRD_PANEL_COLUMNS,
                          .depth = job->depth,
                          .panel_bytes = set.step * stride,
                      });
  }
  write_results(job, own, target, set, scratch->sums);
}

// Prefers wide tasks of many rows, which reuse the most, as long as every thread gets several.
// Returns the most rows in a run.
static int size_tasks(matmul_job *job) {
  const int wanted = job->engine->threads * TASKS_PER_THREAD;
  const bool is_wide = !job->op->routes && takes_strips(job, (int)job->slots / RUN_STRIPS);
  job->task_columns = (is_wide ? RUN_STRIPS : 1) * TRD_STRIP_COLUMNS;
  const int least = job->kernels->least_columns ? job->kernels->least_columns() : TRD_STRIP_COLUMNS;
  while (job->task_columns > least && count_tasks(job->op, job->task_columns) < wanted) {
    job->task_columns /= 2;
  }
  job->tasks_per_run = count_tasks(job->op, job->task_columns);
  int rows = RUN_ROWS;
  while (rows > LEAST_SPLIT_ROWS && job->tasks_per_run * (RUN_ROWS / rows) < wanted) rows /= 2;
  return rows;
}

static void count_products(const op_call *call, const matmul_job *job, int runs) {
  size_t experts = 1;
  for (int i = 1; i < runs; i++) experts += job->runs[i].expert != job->runs[i - 1].expert;
  for (int i = 0; i < job->op->target_count; i++) {
    const trd_matrix *matrix = job->op->targets[i].matrix;
    const size_t columns = (size_t)matrix->columns * job->op->taps;
    count_work(call, experts * columns * column_bytes(matrix->format, job->depth),
               job->slots * columns * job->depth);
  }
}

trd_status trd_run_matmul(const op_call *call) {
  const trd_matmul *op = call->arguments;
  const trd_matrix *matrix = op->targets[0].matrix;
  trd_engine *engine = call->engine;
  const size_t slots = (size_t)call->rows * op->choices;
  const size_t inputs = slots * op->taps;
  const int experts = matrix->experts / op->taps;
  matmul_job job = {engine, op, matrix->kernels, .slots = slots, .depth = matrix->depth};

  if (op->routes && !trd_are_ids(op->routes, call->rows, 2 * op->choices, op->choices, experts)) {
    return TRD_STATUS_BAD_STEP;
  }

  const size_t words = inputs + 2 * slots + experts + 1 + job.depth;
  job.inputs =
      trd_reserve(&engine->plan, inputs * sizeof(float *) + slots * sizeof(run) + 4 * words);
  if (!job.inputs || inputs > INT32_MAX) return TRD_STATUS_NO_MEMORY;
  job.runs = (run *)(job.inputs + inputs);
  job.factors = (float *)(job.runs + slots);
  job.results = (int *)(job.factors + inputs);
  job.run_indices = job.results + slots;
  int *ends = job.run_indices + slots;
  float *zeros = memset(ends + experts + 1, 0, op->taps > 1 ? sizeof(float) * job.depth : 0);
  sort_slots(&job, (int)slots, experts, ends);
  find_inputs(&job, call->step->positions, zeros);
  const int runs = group_runs(&job, experts, ends, size_tasks(&job));
  if (call->timing) count_products(call, &job, runs);

  if (job.kernels->quantize) {
    job.codes = trd_reserve(&engine->codes, op->taps * job.tap_bytes);
    if (!job.codes) return TRD_STATUS_NO_MEMORY;
    trd_each_row(engine, quantize_input, &job, (int)inputs, job.depth);
  }
  trd_pool_run(engine->pool, multiply_task, &job, runs * job.tasks_per_run);
  return TRD_STATUS_OK;
}
