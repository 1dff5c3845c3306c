/* The exported interface. `layers.h` is written for each network. */
#include "network.h"
#include "pool.h"
#include "cpu.h"

/* Every size is the position of a formula's result. A symbol's formula names an input and a dimension, or in an
 * instruction a register. The first register counts the runs. */
enum { constant, symbol, add, mul, floordiv, smin, smax };
typedef struct { int kind; int64_t a, b; } Formula;
typedef struct { int64_t slack; const char *reason; } Condition;
typedef struct { int64_t size; const char *misfit; } Extent;
typedef struct { int block; int64_t offset; } Place;
typedef struct { Phase *phase; int64_t first_place, chunks; } Step;
typedef struct { int64_t first, end; } Range;
/* RUN: a variable, an offset in it, and the bytes written there or -1. READ: a register, an offset and a variable.
 * LET: a register and its value. REPEAT: the counter and its limit. */
typedef struct { int64_t target, value, other; } Operand;
/* An instruction is one too, and has a kind. A bucket's own operands are those of a LET. */
typedef struct {
    Range formulas, conditions, extents, places, steps, operands;
    int64_t arena, scratch, is_open;
    Range body;
    enum { LET, RUN, READ, REPEAT } kind;
} Bucket;
typedef struct { const char *lack; uint32_t leaf, subleaf, number, position, states; } Feature;
/* An output that feeds an input. One that grows lies at the same address; any other has two blocks that take turns. */
typedef struct { int input, output, grows; } Feedback;
/* A dimension of the state at first: that of an input, or else a number. */
typedef struct { int64_t input, dim; } Start;
#include "layers.h"

#define COUNT(array) (sizeof array / sizeof *array)
/* With the state. `shown` has the positions of those that the caller sees. */
#define INPUTS (NETWORK_INPUTS + STATES)
#define OUTPUTS (NETWORK_OUTPUTS + STATES)
#define TENSORS (INPUTS + OUTPUTS)

/* It grows with the requests. What only the latest needed goes back to the system. */
typedef struct { char *start; int64_t size, least, needs[2]; } Elastic;

struct network_t {
    Pool pool;
    Elastic arena, scratch, variables[VARIABLES]; /* The first variables are the caller's inputs. */
    const Bucket *sized, *finished;               /* whose formulas are evaluated, and whose results are there */
    char *own_weights, *blocks[FIRST_TENSOR + MOST_TENSORS];
    int64_t runs, arena_need, scratch_need, registers[REGISTERS], values[COUNT(formulas)];
    void *addresses[COUNT(places)];
    Call calls[COUNT(steps)];
    Elastic state[STATES + 1][2];
    int64_t shapes[TENSORS][NETWORK_RANK]; /* as they were last sized; the state's inputs as they are now */
    int side, has_begun;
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

static int64_t *values_of(network_t *handle, const Bucket *own) { return handle->values + own->formulas.first; }

static const char *check(network_t *handle, const Bucket *own, const int64_t *const *shapes) {
    int64_t *values = values_of(handle, own);
    for (int64_t n = own->formulas.first; n < own->formulas.end; n++)
        if (!evaluate(formulas + n, values, shapes, handle->values + n)) return TOO_LARGE;
    for (int64_t n = own->conditions.first; n < own->conditions.end; n++)
        if (values[conditions[n].slack] < 0) return conditions[n].reason;
    return NULL;
}

/* Runs its steps on the tensors in `blocks`. */
static const char *launch(network_t *handle, const Bucket *own) {
    const int64_t *values = values_of(handle, own);
    int64_t count = 0, arena = values[own->arena], scratch = scratch_bytes(handle, values[own->scratch]);
    if (!reserve(&handle->arena, arena) || !reserve(&handle->scratch, scratch)) return TOO_LARGE;
    if (arena > handle->arena_need) handle->arena_need = arena;
    if (scratch > handle->scratch_need) handle->scratch_need = scratch;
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
    const char *error = NULL;
    for (int64_t thread = 0; thread < handle->pool.threads; thread++) {
        char *flag = handle->scratch.start + thread * stride;
        if (*flag) *flag = 0, error = "an index in the input data is out of range, so the outputs mean nothing";
    }
    return error;
}

/* One that keeps its contents doubles, so that a loop which appends to it takes linear time. */
static int grow(Elastic *variable, int64_t size, int keep) {
    Elastic old = *variable;
    if (!keep || !old.start || size <= old.size) return reserve(variable, size);
    variable->start = NULL;
    if (!reserve(variable, size > 2 * old.size ? size : 2 * old.size)) return *variable = old, 0;
    __builtin_memcpy(variable->start, old.start, old.size);
    return release(old.start), 1;
}

static const char *execute(network_t *handle, Range range);

static const char *perform(network_t *handle, const Bucket *own) {
    const Operand *first = operands + own->operands.first, *end = operands + own->operands.end;
    const int64_t *values = values_of(handle, own), *shapes[] = {handle->registers};
    int64_t *registers = handle->registers;
    const char *error;
    if (own->kind == REPEAT)
        for (registers[first->target] = 0;; registers[first->target]++) {
            if ((error = check(handle, own, shapes)) || registers[first->target] >= values[first->value]) return error;
            if ((error = execute(handle, own->body))) return error;
        }
    if ((error = check(handle, own, shapes))) return error;
    for (const Operand *each = first; each < end; each++) {
        int64_t value = values[each->value], other = values[each->other];
        if (own->kind == READ) {
            __builtin_memcpy(&value, handle->variables[other].start + value, sizeof value);
            value = value > FARTHEST ? FARTHEST : value < -FARTHEST ? -FARTHEST : value;
        }
        if (own->kind != RUN) registers[each->target] = value;
        else if (other >= 0 && !grow(handle->variables + each->target, value + other, value > 0)) return TOO_LARGE;
    }
    if (own->kind != RUN) return NULL;
    for (const Operand *each = first; each < end; each++)
        handle->blocks[FIRST_TENSOR + (each - first)] =
            (char *)((uintptr_t)handle->variables[each->target].start + values[each->value]);
    return launch(handle, own);
}

static const char *execute(network_t *handle, Range range) {
    const char *error = NULL;
    for (int64_t n = range.first; n < range.end && !error; n = instructions[n].kind == REPEAT ? instructions[n].body.end : n + 1)
        error = perform(handle, instructions + n);
    return error;
}

static const network_tensor *info(const Bucket *own, int n) { return tensors + (own - buckets) * TENSORS + n; }

static int64_t bytes_of(const network_t *handle, const Bucket *own, int n) {
    int64_t bytes = info(own, n)->element_bytes;
    for (int dim = 0; dim < info(own, n)->rank; dim++) bytes *= handle->shapes[n][dim];
    return bytes;
}

/* The shapes of the tensors from `first` on, which are extents of `source`. */
static void read_shapes(network_t *handle, const Bucket *own, const Bucket *source, const Extent *extent, int first) {
    for (int n = first; n < TENSORS; n++)
        for (int dim = 0; dim < info(own, n)->rank; dim++) handle->shapes[n][dim] = values_of(handle, source)[extent++->size];
}

static const char *resize(network_t *handle, const Bucket *own, const int64_t *const *shapes) {
    const char *error = check(handle, own, shapes);
    const Extent *extent = extents + own->extents.first;
    for (int n = 0; n < INPUTS && !error; n++)
        for (int dim = 0; dim < info(own, n)->rank && !error; dim++, extent++)
            if (shapes[n][dim] != values_of(handle, own)[extent->size]) error = extent->misfit;
    if (!error && !reserve(&handle->arena, values_of(handle, own)[own->arena])) error = TOO_LARGE;
    if (!error) read_shapes(handle, own, own, extent, INPUTS);
    handle->sized = error ? NULL : own;
    return error;
}

/* Gives the state's inputs, or its outputs, their memory. */
static int place_state(network_t *handle, const Bucket *own, char **data, int is_next) {
    for (int n = 0; n < STATES; n++) {
        const Feedback *each = feedback + n;
        Elastic *block = handle->state[n] + (each->grows ? 0 : handle->side ^ is_next);
        int tensor = is_next ? each->output : each->input;
        if (!grow(block, bytes_of(handle, own, tensor), 1)) return 0;
        data[tensor] = block->start;
        if (each->grows) data[each->input] = block->start;
        if (!is_next && !handle->has_begun) __builtin_memset(block->start, 0, bytes_of(handle, own, tensor));
    }
    return 1;
}

/* Of a bucket with instructions. Its outputs stay in their variables, and are copied where there is room. */
static const char *interpret(network_t *handle, const Bucket *own, char **data) {
    for (int n = 0; n < VARIABLES; n++)
        if (n < INPUTS) handle->variables[n].start = data[n];
        else if (handle->variables[n].size > ALWAYS_KEPT) release(handle->variables[n].start), handle->variables[n].start = NULL;
    for (int n = 0; n < REGISTERS; n++) handle->registers[n] = n ? 0 : handle->runs++;
    for (int64_t n = own->operands.first; n < own->operands.end; n++)
        handle->registers[operands[n].target] = values_of(handle, own)[operands[n].value];
    const char *error = execute(handle, own->body);
    if (error) return error;
    const Bucket *last = instructions + own->body.end - 1;
    read_shapes(handle, own, last, extents + last->extents.first, INPUTS);
    if (!place_state(handle, own, data, 1)) return TOO_LARGE;
    handle->finished = own;
    for (int n = INPUTS; n < TENSORS; n++)
        if (data[n] && bytes_of(handle, own, n)) __builtin_memcpy(data[n], handle->variables[n].start, bytes_of(handle, own, n));
    return NULL;
}

const void *network_result(network_t *handle, int number, int64_t *shape) {
    if (!handle || !handle->finished || number < 0 || number >= NETWORK_OUTPUTS) return NULL;
    const Bucket *last = instructions + handle->finished->body.end - 1;
    const Extent *extent = extents + last->extents.first;
    int tensor = shown[NETWORK_INPUTS + number];
    for (int n = INPUTS; n <= tensor; n++)
        for (int dim = 0; dim < info(handle->finished, n)->rank; dim++, extent++)
            if (n == tensor && shape) shape[dim] = values_of(handle, last)[extent->size];
    return handle->variables[tensor].start;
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
    const Bucket *own = buckets + bucket;
    for (int n = 0; n < NETWORK_INPUTS + NETWORK_OUTPUTS; n++)
        if (info(own, shown[n])->rank && !(n < NETWORK_INPUTS ? input_shapes[n] : output_shapes[n - NETWORK_INPUTS]))
            return "a shape is null";
    const int64_t *shapes[INPUTS + 1];
    for (int n = 0; n < NETWORK_INPUTS; n++) shapes[shown[n]] = input_shapes[n];
    for (int n = 0; n < STATES; n++) {
        int64_t *shape = handle->shapes[feedback[n].input];
        const Start *start = starts + (bucket * STATES + n) * NETWORK_RANK;
        for (int dim = 0; dim < NETWORK_RANK && !handle->has_begun; dim++)
            shape[dim] = start[dim].input < 0 ? start[dim].dim : input_shapes[start[dim].input][start[dim].dim];
        shapes[feedback[n].input] = shape;
    }
    const char *error = resize(handle, own, shapes);
    for (int n = 0; n < NETWORK_OUTPUTS && !error; n++)
        for (int dim = 0; dim < network_output(bucket, n)->rank; dim++)
            output_shapes[n][dim] = handle->shapes[shown[NETWORK_INPUTS + n]][dim];
    return error;
}

const char *network_run(network_t *handle, int bucket, const void *const *inputs, void *const *outputs) {
    if (!handle) return "the handle is null";
    if (bucket < 0 || bucket >= NETWORK_BUCKETS) return "there is no such bucket";
    const Bucket *own = buckets + bucket;
    if (handle->sized != own && own->is_open) return "the bucket has open dimensions, and needs network_resize first";
    const int64_t *shapes[INPUTS + 1];
    for (int n = 0; n < INPUTS; n++) shapes[n] = info(own, n)->shape;
    for (int n = 0; n < STATES && handle->has_begun; n++) shapes[feedback[n].input] = handle->shapes[feedback[n].input];
    const char *error = handle->sized == own ? NULL : resize(handle, own, shapes);
    if (error) return error;
    read_shapes(handle, own, own, extents + own->extents.first, 0);
    char *data[TENSORS];
    for (int n = 0; n < NETWORK_INPUTS + NETWORK_OUTPUTS; n++) {
        char *tensor = data[shown[n]] = n < NETWORK_INPUTS ? (char *)inputs[n] : outputs[n - NETWORK_INPUTS];
        int is_empty = 0, is_unknown = 0;
        for (int dim = 0; dim < info(own, shown[n])->rank; dim++)
            is_empty |= !handle->shapes[shown[n]][dim], is_unknown |= handle->shapes[shown[n]][dim] < 0;
        if (tensor && is_unknown) return "an output whose shape depends on the data must be null: see network_result";
        if (!tensor && !is_empty && !is_unknown) return "a tensor is null";
    }
    handle->finished = NULL, handle->arena_need = handle->scratch_need = 0;
    if (!place_state(handle, own, data, 0)) return TOO_LARGE;
    if (own->body.first < own->body.end) error = interpret(handle, own, data);
    else {
        if (!place_state(handle, own, data, 1)) return TOO_LARGE;
        for (int n = 0; n < TENSORS; n++) handle->blocks[FIRST_TENSOR + n] = data[n];
        error = launch(handle, own);
    }
    relax(&handle->arena, handle->arena_need), relax(&handle->scratch, handle->scratch_need);
    if (error) return error;
    for (const Feedback *each = feedback; each < feedback + STATES; each++)
        for (int dim = 0; dim < info(own, each->input)->rank; dim++) {
            if (handle->shapes[each->input][dim] != handle->shapes[each->output][dim]) handle->sized = NULL;
            handle->shapes[each->input][dim] = handle->shapes[each->output][dim];
        }
    handle->side ^= 1, handle->has_begun = 1;
    return NULL;
}

void network_reset(network_t *handle) {
    for (int n = 0; handle && n < 2 * STATES; n++) {
        Elastic *block = handle->state[n / 2] + n % 2;
        release(block->start), *block = (Elastic){0};
        handle->sized = NULL, handle->has_begun = 0;
    }
}

void network_close(network_t *handle) {
    if (!handle) return;
    close_pool(&handle->pool);
    for (int n = INPUTS; n < VARIABLES; n++) release(handle->variables[n].start);
    network_reset(handle);
    release(handle->own_weights), release(handle->scratch.start), release(handle->arena.start), release(handle);
}

static const network_tensor *tensor(int bucket, int number, int first, int count) {
    int exists = 0 <= bucket && bucket < NETWORK_BUCKETS && 0 <= number && number < count;
    return exists ? info(buckets + bucket, shown[first + number]) : NULL;
}

const network_tensor *network_input(int bucket, int number) { return tensor(bucket, number, 0, NETWORK_INPUTS); }

const network_tensor *network_output(int bucket, int number) {
    return tensor(bucket, number, NETWORK_INPUTS, NETWORK_OUTPUTS);
}

int network_buckets(void) { return NETWORK_BUCKETS; }
