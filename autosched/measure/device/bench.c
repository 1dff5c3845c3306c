/* Holds memory, and runs and times the phases that were linked with it, as `process.py` says. A request is a list of
 * operations, each a number and its arguments. The answer is their results, in a row. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "frames.h"
#include "pool.h"

extern Phase *const phases[]; /* ends with null */

enum { PHASES, ALLOCATE, RELEASE, FILL, LOAD, STORE, FETCH, SAME, RUN };

static char *answer;
static int64_t answered;

static void fail(const char *reason) { perror(reason), _exit(3); }

static void append(const void *data, int64_t size) {
    if (!(answer = realloc(answer, answered + size + 1))) fail("the answer");
    memcpy(answer + answered, data, size), answered += size;
}

static void result(int64_t word) { append(&word, sizeof word); }

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static void load(const char *folder, void *block, int64_t size, int64_t number) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%lld", folder, (long long)number);
    FILE *file = open_to_read(path);
    if (!file || !read_whole(file, block, size)) fail(path);
    fclose(file);
}

/* Floats of so many bytes may differ by `allowed`; with 0 bytes nothing may. NaN equals only the very same NaN. */
static int same(const char *ours, const char *theirs, int64_t size, int64_t float_bytes, double allowed) {
    if (!float_bytes) return !memcmp(ours, theirs, size);
    for (const char *end = ours + size; ours < end; ours += float_bytes, theirs += float_bytes) {
        int close = float_bytes == 4 ? *(uint32_t *)ours == *(uint32_t *)theirs ||
                                           fabsf(*(float *)ours - *(float *)theirs) <= allowed
                                     : *(uint64_t *)ours == *(uint64_t *)theirs ||
                                           fabs(*(double *)ours - *(double *)theirs) <= allowed;
        if (!close) return 0;
    }
    return 1;
}

/* The helpers fall asleep while a request travels, which is no part of the time. */
static int64_t timed(Pool *pool, const int64_t *word) {
    if (!all_awake(pool) && wake(pool, 0))
        for (int64_t end = now() + 1000000; !all_awake(pool) && now() < end;) continue;
    int64_t began = now();
    run_calls(pool, (Call *)word[0], word[1], word[2], (void *)word[3], word[4]);
    return now() - began;
}

/* Gives the next operation. */
static const int64_t *perform(const int64_t *word, const char *folder, Pool *pool) {
    int64_t operation = *word++;
    char *block = (char *)word[0];
    double allowed;
    switch (operation) {
    case PHASES:
        for (Phase *const *phase = phases; *phase; phase++) result((int64_t)*phase);
        return word;
    case ALLOCATE: return result((int64_t)allocate(word[0])), word + 1;
    case RELEASE: return release(block), word + 1;
    case FILL:
        for (int64_t n = 0; n < word[1]; n += 8) memcpy(block + n, word + 2, n + 8 <= word[1] ? 8 : word[1] - n);
        return word + 3;
    case LOAD: return load(folder, block, word[1], word[2]), word + 3;
    case STORE: return memcpy(block, word + 2, 8 * word[1]), word + 2 + word[1];
    case FETCH: return append(block, word[1]), word + 2;
    case SAME: return memcpy(&allowed, word + 4, 8), result(same(block, (char *)word[1], word[2], word[3], allowed)), word + 5;
    case RUN: return result(timed(pool, word)), word + 5;
    default: return fail("an unknown operation"), word;
    }
}

int main(int argc, char **argv) {
    FILE *score = fopen("/proc/self/oom_score_adj", "w"); /* When memory runs out, the system should take this. */
    if (score) fputs("1000", score), fclose(score);
    Pool pool;
    if (!open_pool(&pool, atoi(argv[2]))) fail("the threads");
    for (Header request; receive(0, &request, sizeof request); answered = 0) {
        int64_t *words = calloc(request.size + 8, 1);
        if (!words || !receive(0, words, request.size)) fail("the request");
        for (const int64_t *word = words; word < words + request.size / 8;) word = perform(word, argv[1], &pool);
        free(words);
        if (!transmit(1, &(Header){0, 0, answered}, sizeof(Header)) || !transmit(1, answer, answered)) break;
    }
    _exit(0);
}
