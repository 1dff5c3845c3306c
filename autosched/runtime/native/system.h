/* What a C host needs of the system: threads that can sleep, aligned memory and files. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#if defined(__ANDROID__)
/* The linker comes without Android's headers. The two structures are larger than Android's own. */
typedef long pthread_t;
typedef struct { int64_t opaque[8]; } pthread_mutex_t, pthread_cond_t;
typedef struct FILE FILE;
int pthread_create(pthread_t *, const void *, void *(*)(void *), void *), pthread_join(pthread_t, void **);
int pthread_mutex_init(pthread_mutex_t *, const void *), pthread_cond_init(pthread_cond_t *, const void *);
int pthread_mutex_lock(pthread_mutex_t *), pthread_mutex_unlock(pthread_mutex_t *);
int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *), pthread_cond_broadcast(pthread_cond_t *);
void *calloc(size_t, size_t), free(void *);
FILE *fopen(const char *, const char *);
size_t fread(void *, size_t, size_t, FILE *);
int fclose(FILE *), getpid(void), madvise(void *, size_t, int), sched_getcpu(void);
long syscall(long, ...);
#define MADV_HUGEPAGE 14
#define SYS_gettid (ON_ARM ? 178 : 186)
#define SYS_sched_setaffinity (ON_ARM ? 122 : 203)
#define SYS_sched_getaffinity (ON_ARM ? 123 : 204)
#elif defined(_WIN32)
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/syscall.h>
#endif
#endif

#if defined(_WIN32)
#define INTERNAL
#define THREAD_RESULT DWORD
typedef HANDLE Thread;
typedef struct { SRWLOCK lock; CONDITION_VARIABLE rung; } Bell;
static inline int start(Thread *thread, LPTHREAD_START_ROUTINE body, void *argument) {
    return (*thread = CreateThread(NULL, 0, body, argument, 0, NULL)) != NULL;
}
static inline void join(Thread thread) { WaitForSingleObject(thread, INFINITE), CloseHandle(thread); }
static inline void make_bell(Bell *bell) { InitializeSRWLock(&bell->lock), InitializeConditionVariable(&bell->rung); }
static inline void hold(Bell *bell) { AcquireSRWLockExclusive(&bell->lock); }
static inline void let_go(Bell *bell) { ReleaseSRWLockExclusive(&bell->lock); }
static inline void await(Bell *bell) { SleepConditionVariableSRW(&bell->rung, &bell->lock, INFINITE, 0); }
static inline void ring(Bell *bell) { WakeAllConditionVariable(&bell->rung); }
static inline int64_t process_id(void) { return GetCurrentProcessId(); }
static inline FILE *open_to_read(const char *utf8) {
    wchar_t wide[4096];
    return MultiByteToWideChar(CP_UTF8, 0, utf8, -1, wide, 4096) ? _wfopen(wide, L"rb") : NULL;
}
#else
#define INTERNAL __attribute__((visibility("hidden")))
#define THREAD_RESULT void *
typedef pthread_t Thread;
typedef struct { pthread_mutex_t lock; pthread_cond_t rung; } Bell;
static inline int start(Thread *thread, void *(*body)(void *), void *argument) {
    return pthread_create(thread, NULL, body, argument) == 0;
}
static inline void join(Thread thread) { pthread_join(thread, NULL); }
static inline void make_bell(Bell *bell) { pthread_mutex_init(&bell->lock, NULL), pthread_cond_init(&bell->rung, NULL); }
static inline void hold(Bell *bell) { pthread_mutex_lock(&bell->lock); }
static inline void let_go(Bell *bell) { pthread_mutex_unlock(&bell->lock); }
static inline void await(Bell *bell) { pthread_cond_wait(&bell->rung, &bell->lock); }
static inline void ring(Bell *bell) { pthread_cond_broadcast(&bell->rung); }
static inline int64_t process_id(void) { return getpid(); }
static inline FILE *open_to_read(const char *path) { return fopen(path, "rb"); }
#endif

/* Zeroed bytes that start on a cache line, or null. A large block is on huge pages, where the system offers them. */
static inline void *allocate(size_t size) {
    const size_t huge = 2 << 20, alignment = size >= huge / 2 ? huge : 64;
    char *whole = calloc(size + 2 * alignment, 1);
    if (!whole) return NULL;
    void **block = (void **)(((uintptr_t)whole + alignment) & ~(uintptr_t)(alignment - 1));
    block[-1] = whole;
#if defined(__linux__)
    if (alignment == huge) madvise(block, (size + huge / 2) / huge * huge, MADV_HUGEPAGE);
#endif
    return block;
}

static inline void release(void *block) {
    if (block) free(((void **)block)[-1]);
}

/* Whether the file has exactly so many bytes. */
static inline int read_whole(FILE *file, void *block, size_t size) {
    char beyond;
    return fread(block, 1, size, file) == size && fread(&beyond, 1, 1, file) == 0;
}
