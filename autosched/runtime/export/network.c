/* The exported interface. `layers.h` is written for each network. */
#include "network.h"
#include "pool.h"
#include "cpu.h"

typedef struct { int block; size_t offset; } Place;
typedef struct { Phase *phase; int64_t first_place, chunks; } Step;
typedef struct { int64_t first_step, end_step, first_place, end_place; } Bucket;
typedef struct { const char *lack; uint32_t leaf, subleaf, number, position, states; } Feature;
#include "layers.h"

#define COUNT(array) (sizeof array / sizeof *array)
#define TENSORS (NETWORK_INPUTS + NETWORK_OUTPUTS)

struct network_t {
    Pool pool;
    char *own_weights, *scratch;
    char *blocks[FIRST_TENSOR + TENSORS];
    void *addresses[COUNT(places)];
    Call calls[COUNT(steps)];
};

static network_t *refuse(const char *reason, const char **error) {
    if (error) *error = reason;
    return NULL;
}

static const char *missing_feature(void) {
    for (const Feature *each = features; each->lack; each++) {
        uint32_t answer[5];
        identify(each->leaf, each->subleaf, answer);
        if (!(answer[each->number] >> each->position & 1) || (answer[4] & each->states) != each->states)
            return each->lack;
    }
    return NULL;
}

static uint64_t checksum(const uint64_t *words) {
    uint64_t sum = 0;
    for (size_t n = 0; n < WEIGHT_BYTES / 8; n++) sum += (words[n] ^ words[n] >> 32) * (2 * n + 1);
    return sum;
}

static const char *const NOT_OURS = "the weights are damaged, or were exported with another library";
static const char *const NO_MEMORY = "there is not enough memory";

network_t *network_open_memory(const void *weights, size_t size, int threads, const char **error) {
    if (missing_feature()) return refuse(missing_feature(), error);
    if (threads < 0 || threads > THREAD_LIMIT) return refuse("the number of threads is out of range", error);
    if (!weights || (uintptr_t)weights % 64) return refuse("the weights must start on a multiple of 64 bytes", error);
    if (size != WEIGHT_BYTES || checksum(weights) != WEIGHT_CHECKSUM) return refuse(NOT_OURS, error);
    network_t *handle = allocate(sizeof *handle);
    if (!handle) return refuse(NO_MEMORY, error);
    int pooled = open_pool(&handle->pool, threads ? threads : NETWORK_THREADS);
    handle->scratch = allocate(SCRATCH_STRIDE * handle->pool.threads);
    handle->blocks[WEIGHTS] = (char *)weights;
    handle->blocks[TABLES] = (char *)weights + TABLES_OFFSET;
    handle->blocks[ARENA] = allocate(ARENA_BYTES);
    if (!pooled || !handle->scratch || !handle->blocks[ARENA]) return network_close(handle), refuse(NO_MEMORY, error);
    for (size_t n = 0; n < COUNT(steps); n++)
        handle->calls[n] = (Call){steps[n].phase, handle->addresses + steps[n].first_place, steps[n].chunks};
    return handle;
}

network_t *network_open(const char *weights_path, int threads, const char **error) {
    FILE *file = weights_path ? open_to_read(weights_path) : NULL;
    if (!file) return refuse("the file of weights cannot be opened", error);
    char *weights = allocate(WEIGHT_BYTES);
    network_t *handle = !weights                                   ? refuse(NO_MEMORY, error)
                        : !read_whole(file, weights, WEIGHT_BYTES) ? refuse(NOT_OURS, error)
                                                                   : network_open_memory(weights, WEIGHT_BYTES, threads, error);
    fclose(file);
    if (handle) handle->own_weights = weights;
    else release(weights);
    return handle;
}

const char *network_run(network_t *handle, int bucket, const void *const *inputs, void *const *outputs) {
    if (!handle) return "the handle is null";
    if (bucket < 0 || bucket >= NETWORK_BUCKETS) return "there is no such bucket";
    for (int n = 0; n < TENSORS; n++) {
        const void *tensor = n < NETWORK_INPUTS ? inputs[n] : outputs[n - NETWORK_INPUTS];
        if (!tensor && tensors[bucket * TENSORS + n].bytes) return "a tensor is null";
        handle->blocks[FIRST_TENSOR + n] = (char *)tensor;
    }
    Bucket own = buckets[bucket];
    for (int64_t n = own.first_place; n < own.end_place; n++)
        handle->addresses[n] = handle->blocks[places[n].block] + places[n].offset;
    Call *calls = handle->calls + own.first_step;
    run_calls(&handle->pool, calls, own.end_step - own.first_step, 1, handle->scratch, SCRATCH_STRIDE);
    const char *error = NULL;
    for (int64_t thread = 0; thread < handle->pool.threads; thread++) {
        char *flag = handle->scratch + thread * SCRATCH_STRIDE;
        if (*flag) *flag = 0, error = "an index in the input data is out of range, so the outputs mean nothing";
    }
    return error;
}

void network_close(network_t *handle) {
    if (!handle) return;
    close_pool(&handle->pool);
    release(handle->own_weights), release(handle->scratch), release(handle->blocks[ARENA]), release(handle);
}

static const network_tensor *tensor(int bucket, int number, int first, int count) {
    int exists = 0 <= bucket && bucket < NETWORK_BUCKETS && 0 <= number && number < count;
    return exists ? tensors + bucket * TENSORS + first + number : NULL;
}

const network_tensor *network_input(int bucket, int number) { return tensor(bucket, number, 0, NETWORK_INPUTS); }

const network_tensor *network_output(int bucket, int number) {
    return tensor(bucket, number, NETWORK_INPUTS, NETWORK_OUTPUTS);
}

int network_buckets(void) { return NETWORK_BUCKETS; }
