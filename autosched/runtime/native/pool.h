/* The threads that a C host lends to generated code, as `runtime/pool.py` does. The linker defines the layout. */
#pragma once
#include "system.h"

typedef void Phase(void *const *buffers, void *scratch, int64_t begin, int64_t end);
typedef struct { Phase *phase; void **buffers; int64_t chunks; } Call;

INTERNAL void DISPATCHER_RUN(int64_t *pool, const Call *calls, void *scratch, int64_t count, int64_t repeat,
                             int64_t stride, int64_t threads);
INTERNAL void DISPATCHER_HELP(int64_t *pool, int64_t thread, int64_t threads, int64_t patience);

typedef struct Pool Pool;
typedef struct { Pool *pool; int64_t number; Thread thread; _Atomic long id; int avoids; } Helper;
struct Pool {
    int64_t *words, threads, started, rings, owner;
    int closing;
    Helper *helpers;
    Bell bell;
};

static THREAD_RESULT serve(void *argument) {
    Helper *helper = argument;
    Pool *pool = helper->pool;
#if defined(__linux__)
    helper->id = syscall(SYS_gettid);
#endif
    for (int64_t heard = 0;;) {
        hold(&pool->bell);
        while (pool->rings == heard) await(&pool->bell);
        int closing = pool->closing;
        heard = pool->rings;
        let_go(&pool->bell);
        if (closing) return 0;
        DISPATCHER_HELP(pool->words, helper->number, pool->threads, POOL_PATIENCE);
    }
}

/* False without memory. Threads that cannot be started leave their shares to the others. */
static inline int open_pool(Pool *pool, int64_t threads) {
    *pool = (Pool){.threads = threads, .owner = process_id()};
    make_bell(&pool->bell);
    pool->words = allocate(8 * (POOL_SLOTS + POOL_LINE * threads));
    pool->helpers = allocate(sizeof(Helper) * threads);
    if (!pool->words || !pool->helpers) return 0;
    for (Helper *helper = pool->helpers; pool->started + 1 < threads; helper++, pool->started++) {
        helper->pool = pool, helper->number = pool->started + 1, helper->avoids = -1;
        if (!start(&helper->thread, serve, helper)) break;
    }
    return 1;
}

/* Linux often wakes a thread on the waker's own processor, and takes tens of milliseconds to move it. */
static inline void keep_off_this_cpu(Helper *helper) {
#if defined(__linux__)
    uint64_t allowed[16] = {0}, others = 0;
    int here = sched_getcpu();
    if (here < 0 || here >= 1024 || here == helper->avoids || !helper->id) return;
    syscall(SYS_sched_getaffinity, 0, sizeof allowed, allowed);
    allowed[here / 64] &= ~(1ull << here % 64);
    for (int n = 0; n < 16; n++) others |= allowed[n];
    if (others) syscall(SYS_sched_setaffinity, helper->id, sizeof allowed, allowed);
    helper->avoids = here;
#endif
}

static inline int all_awake(const Pool *pool) {
    return __atomic_load_n(pool->words + POOL_AWAKE, __ATOMIC_RELAXED) >= pool->started;
}

/* False in a forked child, which has no helpers. */
static inline int wake(Pool *pool, int closing) {
    if (!pool->started || pool->owner != process_id()) return 0;
    for (int64_t n = 0; n < pool->started; n++) keep_off_this_cpu(pool->helpers + n);
    hold(&pool->bell);
    pool->rings++, pool->closing = closing;
    let_go(&pool->bell);
    ring(&pool->bell);
    return 1;
}

static inline void run_calls(Pool *pool, const Call *calls, int64_t count, int64_t repeat, void *scratch,
                             int64_t stride) {
    if (!all_awake(pool)) wake(pool, 0);
    DISPATCHER_RUN(pool->words, calls, scratch, count, repeat, stride, pool->threads);
}

static inline void close_pool(Pool *pool) {
    if (wake(pool, 1))
        for (int64_t n = 0; n < pool->started; n++) join(pool->helpers[n].thread);
    release(pool->words), release(pool->helpers);
}
