/* A neural network, compiled by autosched for x86_64-unknown-linux-gnu with sse.
 *
 * bucket 0
 *   input 0: "x0" float32[4]
 *   output 0: "Add0_0" float32[4]
 */
#ifndef NETWORK_H
#define NETWORK_H
#include <stddef.h>
#include <stdint.h>

#define NETWORK_INPUTS 1
#define NETWORK_OUTPUTS 1
#define NETWORK_BUCKETS 1
#define NETWORK_THREADS 1 /* as many as it was compiled for */

#ifndef NETWORK_API
#define NETWORK_API
#endif
#ifdef __cplusplus
extern "C" {
#endif

typedef struct network_t network_t;

typedef struct {
    const char *name;  /* UTF-8 */
    const char *dtype; /* as NumPy names it */
    int64_t rank;
    const int64_t *shape;
    size_t bytes;
} network_tensor;

/* Reads network.weights, and starts `threads` - 1 helpers, which sleep between runs. 0 means NETWORK_THREADS.
 * On failure it gives null, and points `error`, unless that is null, at the reason. */
NETWORK_API network_t *network_open(const char *weights_path, int threads, const char **error);

/* The same with the file's contents. They must start on a multiple of 64 bytes and outlive the handle, and several
 * handles may share them. */
NETWORK_API network_t *network_open_memory(const void *weights, size_t size, int threads, const char **error);

/* Tensors are dense, in row-major order, and no output may overlap another tensor. Gives null, or the reason for a
 * failure. A handle serves one thread at a time. */
NETWORK_API const char *network_run(network_t *handle, int bucket, const void *const *inputs, void *const *outputs);

NETWORK_API void network_close(network_t *handle);

/* Null beyond the last. */
NETWORK_API const network_tensor *network_input(int bucket, int number);
NETWORK_API const network_tensor *network_output(int bucket, int number);
NETWORK_API int network_buckets(void);

#ifdef __cplusplus
}
#endif
#endif
