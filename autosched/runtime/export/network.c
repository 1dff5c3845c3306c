/* The exported interface. `layers.h` is written for each network. */
#include "network.h"
#include "pool.h"
#include "cpu.h"

/* Every size is the position of a formula's result. A symbol's formula names an input and a dimension. */
enum { constant, symbol, add, mul, floordiv, smin, smax };
typedef struct { int kind; int64_t a, b; } Formula;
typedef struct { int64_t slack; const char *reason; } Condition;
typedef struct { int64_t size; const char *misfit; } Extent;
typedef struct { int block; int64_t offset; } Place;
typedef struct { Phase *phase; int64_t first_place, chunks; } Step;
typedef struct { int64_t first, end; } Range;
typedef struct { Range formulas, conditions, extents, places, steps; int64_t arena, scratch, is_open; } Bucket;
typedef struct { const char *lack; uint32_t leaf, subleaf, number, position, states; } Feature;
#include "layers.h"

#define COUNT(array) (sizeof array / sizeof *array)
#define TENSORS (NETWORK_INPUTS + NETWORK_OUTPUTS)

/* It grows with the requests. What only the latest needed goes back to the system. */
typedef struct { char *start; int64_t size, least, needs[2]; } Elastic;

struct network_t {
    Pool pool;
    Elastic arena, scratch;
    const Bucket *sized; /* whose formulas `values` holds */
    char *own_weights, *blocks[FIRST_TENSOR + TENSORS];
    int64_t values[COUNT(formulas)];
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

static int reserve(Elastic *block, int64_t size) {
    if (size < block->least) size = block->least;
    if (block->start && size <= block->size) return 1;
    release(block->start);
    return (block->start = allocate(block->size = size)) != NULL;
}

static void relax(Elastic *block, int64_t need) {
    block->needs[0] = block->needs[1], block->needs[1] = need;
    int64_t usual = 2 * (need < block->needs[0] ? need : block->needs[0]);
    if (block->size > ALWAYS_KEPT && block->size > block->least && block->size > usual)
        release(block->start), block->start = NULL;
}

static int64_t scratch_bytes(const network_t *handle, int64_t each) {
    return (each / PAGE + 2) * PAGE * handle->pool.threads;
}

/* False if a result is larger than any memory. */
static int evaluate(const Formula *each, int64_t *values, const int64_t *const *shapes, int64_t *result) {
    if (each->kind <= symbol) *result = each->kind == symbol ? shapes[each->a][each->b] : each->a;
    else {
        int64_t a = values[each->a], b = values[each->b];
        if (each->kind == mul && !((double)a * b < LARGEST && (double)a * b > -LARGEST)) return 0;
        *result = each->kind == add        ? a + b
                  : each->kind == mul      ? a * b
                  : each->kind == floordiv ? (b ? a / b - (a % b && (a < 0) != (b < 0)) : 0)
                  : (each->kind == smin) == (a < b) ? a : b;
    }
    return *result < LARGEST && *result > -LARGEST;
}

static const char *resize(network_t *handle, const Bucket *own, const int64_t *const *shapes) {
    int64_t *values = handle->values;
    handle->sized = NULL;
    for (int64_t n = own->formulas.first; n < own->formulas.end; n++)
        if (!evaluate(formulas + n, values, shapes, values + n - own->formulas.first)) return TOO_LARGE;
    for (int64_t n = own->conditions.first; n < own->conditions.end; n++)
        if (values[conditions[n].slack] < 0) return conditions[n].reason;
    if (!reserve(&handle->arena, values[own->arena])) return TOO_LARGE;
    handle->sized = own;
    return NULL;
}

network_t *network_open_memory(const void *weights, size_t size, int threads, const char **error) {
    if (missing_feature()) return refuse(missing_feature(), error);
    if (threads < 0 || threads > THREAD_LIMIT) return refuse("the number of threads is out of range", error);
    if (!weights || (uintptr_t)weights % 64) return refuse("the weights must start on a multiple of 64 bytes", error);
    if (size != WEIGHT_BYTES || checksum(weights) != WEIGHT_CHECKSUM) return refuse(NOT_OURS, error);
    network_t *handle = allocate(sizeof *handle);
    if (!handle) return refuse(NO_MEMORY, error);
    int pooled = open_pool(&handle->pool, threads ? threads : NETWORK_THREADS);
    handle->arena.least = ARENA_BYTES, handle->scratch.least = scratch_bytes(handle, SCRATCH_BYTES);
    handle->blocks[WEIGHTS] = (char *)weights;
    handle->blocks[TABLES] = (char *)weights + TABLES_OFFSET;
    if (!pooled || !reserve(&handle->scratch, 0) || !reserve(&handle->arena, 0))
        return network_close(handle), refuse(NO_MEMORY, error);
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

const char *network_resize(network_t *handle, int bucket, const int64_t *const *input_shapes,
                           int64_t *const *output_shapes) {
    if (!handle) return "the handle is null";
    if (bucket < 0 || bucket >= NETWORK_BUCKETS) return "there is no such bucket";
    const network_tensor *own = tensors + bucket * TENSORS;
    for (int n = 0; n < TENSORS; n++)
        if (own[n].rank && !(n < NETWORK_INPUTS ? input_shapes[n] : output_shapes[n - NETWORK_INPUTS]))
            return "a shape is null";
    const char *error = resize(handle, buckets + bucket, input_shapes);
    const Extent *extent = extents + buckets[bucket].extents.first;
    for (int n = 0; n < TENSORS && !error; n++)
        for (int dim = 0; dim < own[n].rank && !error; dim++, extent++) {
            if (n >= NETWORK_INPUTS) output_shapes[n - NETWORK_INPUTS][dim] = handle->values[extent->size];
            else if (input_shapes[n][dim] != handle->values[extent->size]) error = extent->misfit;
        }
    if (error) handle->sized = NULL;
    return error;
}

const char *network_run(network_t *handle, int bucket, const void *const *inputs, void *const *outputs) {
    if (!handle) return "the handle is null";
    if (bucket < 0 || bucket >= NETWORK_BUCKETS) return "there is no such bucket";
    const Bucket *own = buckets + bucket;
    if (handle->sized != own && own->is_open) return "the bucket has open dimensions, and needs network_resize first";
    const char *error = handle->sized == own ? NULL : resize(handle, own, NULL);
    if (error) return error;
    const int64_t *values = handle->values;
    const Extent *extent = extents + own->extents.first;
    for (int n = 0; n < TENSORS; n++) {
        const void *tensor = n < NETWORK_INPUTS ? inputs[n] : outputs[n - NETWORK_INPUTS];
        int is_empty = 0;
        for (int dim = 0; dim < tensors[bucket * TENSORS + n].rank; dim++) is_empty |= !values[extent++->size];
        if (!tensor && !is_empty) return "a tensor is null";
        handle->blocks[FIRST_TENSOR + n] = (char *)tensor;
    }
    int64_t count = 0, scratch = scratch_bytes(handle, values[own->scratch]);
    if (!reserve(&handle->arena, values[own->arena]) || !reserve(&handle->scratch, scratch)) return TOO_LARGE;
    handle->blocks[ARENA] = handle->arena.start;
    for (int64_t n = own->places.first; n < own->places.end; n++) {
        uintptr_t base = places[n].block == NUMBER ? 0 : (uintptr_t)handle->blocks[places[n].block];
        handle->addresses[n] = (void *)(base + values[places[n].offset]);
    }
    for (const Step *step = steps + own->steps.first; step < steps + own->steps.end; step++)
        if (values[step->chunks])
            handle->calls[count++] = (Call){step->phase, handle->addresses + step->first_place, values[step->chunks]};
    int64_t stride = handle->scratch.size / handle->pool.threads;
    if (count) run_calls(&handle->pool, handle->calls, count, 1, handle->scratch.start, stride);
    for (int64_t thread = 0; thread < handle->pool.threads; thread++) {
        char *flag = handle->scratch.start + thread * stride;
        if (*flag) *flag = 0, error = "an index in the input data is out of range, so the outputs mean nothing";
    }
    relax(&handle->arena, values[own->arena]), relax(&handle->scratch, scratch);
    return error;
}

void network_close(network_t *handle) {
    if (!handle) return;
    close_pool(&handle->pool);
    release(handle->own_weights), release(handle->scratch.start), release(handle->arena.start), release(handle);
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
