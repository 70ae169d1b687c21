// A persistent fork-join thread pool. The calling thread works too, as thread 0.
#ifndef TRD_POOL_H
#define TRD_POOL_H

typedef struct trd_pool trd_pool;
typedef void trd_task(const void *job, int index, int thread);

// Null if the threads cannot be started.
trd_pool *trd_pool_create(int threads);
void trd_pool_destroy(trd_pool *pool);

// Runs task(job, i, thread) for each i in [0, count), and returns when all have finished.
void trd_pool_run(trd_pool *pool, trd_task *task, const void *job, int count);

#endif
