// What the core needs from the operating system, for POSIX and for Windows.
#ifndef TRD_PLATFORM_H
#define TRD_PLATFORM_H

#include "../layout.h"

typedef struct trd_thread trd_thread;
// Null on failure.
trd_thread *trd_thread_start(void (*entry)(void *), void *argument);
void trd_thread_join(trd_thread *thread);
void trd_thread_yield(void);
int64_t trd_microseconds(void);

// Lets threads sleep until a condition holds.
typedef struct trd_gate trd_gate;
trd_gate *trd_gate_create(void);
void trd_gate_destroy(trd_gate *gate);
// Returns once `is_open` is true. Whoever makes it so calls trd_gate_wake afterwards.
void trd_gate_wait(trd_gate *gate, bool (*is_open)(const void *), const void *argument);
void trd_gate_wake(trd_gate *gate);

typedef intptr_t trd_file;
enum { NO_FILE = -1 };
trd_file trd_file_open(const char *utf8_path);
void trd_file_close(trd_file file);
// False unless every byte was read. Threads may share a file.
bool trd_file_read(trd_file file, int64_t offset, size_t bytes, uint8_t *out);

// Tells the CPU that this thread is spinning.
INLINE void spin_pause(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

#endif
