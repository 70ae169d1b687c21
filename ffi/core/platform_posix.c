#ifndef _WIN32
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "platform.h"

enum { PAGE_BYTES = 4096, HUGE_PAGE_BYTES = 2 << 20 };

#ifdef __SANITIZE_ADDRESS__
// AddressSanitizer sees an overrun only in memory from its own allocator.
void *trd_allocate(int64_t bytes) {
  void *memory = NULL;
  if (bytes <= 0 || posix_memalign(&memory, PAGE_BYTES, bytes) != 0) return NULL;
  return memset(memory, 0, bytes);
}

void trd_release(void *memory, int64_t bytes) { free(memory); }
#else
void *trd_allocate(int64_t bytes) {
  if (bytes <= 0) return NULL;
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
  if (bytes >= HUGE_PAGE_BYTES) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void trd_release(void *memory, int64_t bytes) {
  if (memory) munmap(memory, bytes);
}
#endif

// Elsewhere the linker's `-z nodelete` has seen to it.
void trd_keep_loaded(const void *address) {
#ifdef __APPLE__
  Dl_info library;
  if (dladdr(address, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NODELETE);
#endif
}

struct trd_thread {
  pthread_t handle;
  void (*entry)(void *);
  void *argument;
};

static void *run_thread(void *argument) {
  // Signals are the host's business.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  trd_thread *thread = argument;
  thread->entry(thread->argument);
  return NULL;
}

trd_thread *trd_thread_start(void (*entry)(void *), void *argument) {
  trd_thread *thread = malloc(sizeof *thread);
  if (!thread) return NULL;
  *thread = (trd_thread){.entry = entry, .argument = argument};
  if (pthread_create(&thread->handle, NULL, run_thread, thread) == 0) return thread;
  free(thread);
  return NULL;
}

void trd_thread_join(trd_thread *thread) {
  pthread_join(thread->handle, NULL);
  free(thread);
}

void trd_thread_yield(void) { sched_yield(); }

int64_t trd_microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

struct trd_gate {
  pthread_mutex_t lock;
  pthread_cond_t changed;
};

trd_gate *trd_gate_create(void) {
  trd_gate *gate = malloc(sizeof *gate);
  if (gate) *gate = (trd_gate){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
  return gate;
}

void trd_gate_destroy(trd_gate *gate) {
  pthread_cond_destroy(&gate->changed);
  pthread_mutex_destroy(&gate->lock);
  free(gate);
}

void trd_gate_wait(trd_gate *gate, bool (*is_open)(const void *), const void *argument) {
  pthread_mutex_lock(&gate->lock);
  while (!is_open(argument)) pthread_cond_wait(&gate->changed, &gate->lock);
  pthread_mutex_unlock(&gate->lock);
}

void trd_gate_wake(trd_gate *gate) {
  pthread_mutex_lock(&gate->lock);
  pthread_cond_broadcast(&gate->changed);
  pthread_mutex_unlock(&gate->lock);
}

trd_file trd_file_open(const char *utf8_path) { return open(utf8_path, O_RDONLY | O_CLOEXEC); }

void trd_file_close(trd_file file) { close((int)file); }

bool trd_file_read(trd_file file, int64_t offset, size_t bytes, uint8_t *out) {
  while (bytes > 0) {
    const ssize_t count = pread((int)file, out, bytes, offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    out += count;
    offset += count;
    bytes -= count;
  }
  return true;
}

int32_t trd_read_system_file(const char *path, uint8_t *out, int32_t capacity) {
  const trd_file file = trd_file_open(path);
  if (file == NO_FILE) return -1;
  int32_t total = 0;
  for (ssize_t count; (count = read((int)file, out + total, capacity - total)) > 0;) {
    total += (int32_t)count;
  }
  trd_file_close(file);
  return total;
}
#endif
