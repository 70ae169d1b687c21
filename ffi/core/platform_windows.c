#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <stdlib.h>
#include <windows.h>

#include "platform.h"

void *trd_allocate(int64_t bytes) {
  return bytes > 0 ? VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) : NULL;
}

void trd_release(void *memory, int64_t bytes) {
  if (memory) VirtualFree(memory, 0, MEM_RELEASE);
}

void trd_keep_loaded(const void *address) {
  HMODULE library = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     address, &library);
}

struct trd_thread {
  HANDLE handle;
  void (*entry)(void *);
  void *argument;
};

static DWORD WINAPI run_thread(void *argument) {
  trd_thread *thread = argument;
  thread->entry(thread->argument);
  return 0;
}

trd_thread *trd_thread_start(void (*entry)(void *), void *argument) {
  trd_thread *thread = malloc(sizeof *thread);
  if (!thread) return NULL;
  *thread = (trd_thread){.entry = entry, .argument = argument};
  thread->handle = CreateThread(NULL, 0, run_thread, thread, 0, NULL);
  if (thread->handle) return thread;
  free(thread);
  return NULL;
}

void trd_thread_join(trd_thread *thread) {
  WaitForSingleObject(thread->handle, INFINITE);
  CloseHandle(thread->handle);
  free(thread);
}

void trd_thread_yield(void) { SwitchToThread(); }

int64_t trd_microseconds(void) {
  LARGE_INTEGER ticks;
  LARGE_INTEGER per_second;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&per_second);
  return (int64_t)((double)ticks.QuadPart * 1e6 / (double)per_second.QuadPart);
}

struct trd_gate {
  SRWLOCK lock;
  CONDITION_VARIABLE changed;
};

trd_gate *trd_gate_create(void) {
  trd_gate *gate = malloc(sizeof *gate);
  if (gate) *gate = (trd_gate){SRWLOCK_INIT, CONDITION_VARIABLE_INIT};
  return gate;
}

void trd_gate_destroy(trd_gate *gate) { free(gate); }

void trd_gate_wait(trd_gate *gate, bool (*is_open)(const void *), const void *argument) {
  AcquireSRWLockExclusive(&gate->lock);
  while (!is_open(argument)) SleepConditionVariableSRW(&gate->changed, &gate->lock, INFINITE, 0);
  ReleaseSRWLockExclusive(&gate->lock);
}

void trd_gate_wake(trd_gate *gate) {
  AcquireSRWLockExclusive(&gate->lock);
  WakeAllConditionVariable(&gate->changed);
  ReleaseSRWLockExclusive(&gate->lock);
}

trd_file trd_file_open(const char *utf8_path) {
  const int length = MultiByteToWideChar(CP_UTF8, 0, utf8_path, -1, NULL, 0);
  wchar_t *path = length > 0 ? malloc(sizeof(wchar_t) * length) : NULL;
  if (!path) return NO_FILE;
  MultiByteToWideChar(CP_UTF8, 0, utf8_path, -1, path, length);
  HANDLE file = CreateFileW(path, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
  free(path);
  return (trd_file)file;
}

void trd_file_close(trd_file file) { CloseHandle((HANDLE)file); }

bool trd_file_read(trd_file file, int64_t offset, size_t bytes, uint8_t *out) {
  while (bytes > 0) {
    OVERLAPPED at = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
    const DWORD wanted = bytes < 1 << 30 ? (DWORD)bytes : 1 << 30;
    DWORD count = 0;
    if (!ReadFile((HANDLE)file, out, wanted, &count, &at) || count == 0) return false;
    out += count;
    offset += count;
    bytes -= count;
  }
  return true;
}

int32_t trd_read_system_file(const char *path, uint8_t *out, int32_t capacity) { return -1; }
#endif
