/* A neural network, compiled by autosched for @MACHINE@.
 *
@TENSORS@
 */
#ifndef NETWORK_H
#define NETWORK_H
#include <stddef.h>
#include <stdint.h>

#define NETWORK_INPUTS @INPUTS@
#define NETWORK_OUTPUTS @OUTPUTS@
#define NETWORK_BUCKETS @BUCKETS@
#define NETWORK_RANK @RANK@ /* No tensor has more dimensions. */
#define NETWORK_TYPICAL_SHAPES @TYPICAL@ /* of the first bucket's inputs and outputs */
#define NETWORK_THREADS @THREADS@ /* as many as it was compiled for */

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
    const int64_t *shape; /* -1 where it is open */
    size_t bytes;         /* 0 if it is open */
    size_t element_bytes;
} network_tensor;

/* Reads network.weights, and starts `threads` - 1 helpers, which sleep between runs. 0 means NETWORK_THREADS.
 * On failure it gives null, and points `error`, unless that is null, at the reason. */
NETWORK_API network_t *network_open(const char *weights_path, int threads, const char **error);

/* The same with the file's contents. They must start on a multiple of 64 bytes and outlive the handle, and several
 * handles may share them. */
NETWORK_API network_t *network_open_memory(const void *weights, size_t size, int threads, const char **error);

/* Gives a bucket's open dimensions their sizes, for the runs that follow, and writes the outputs' shapes. Each shape has
 * its tensor's rank. Gives null, or the reason why the model cannot take these shapes. Fixed shapes do not need it.
 * A dimension that depends on the data is -1. */
NETWORK_API const char *network_resize(network_t *handle, int bucket, const int64_t *const *input_shapes,
                                       int64_t *const *output_shapes);

/* Tensors are dense, in row-major order, and no output may overlap another tensor. Gives null, or the reason for a
 * failure. A handle serves one thread at a time. */
NETWORK_API const char *network_run(network_t *handle, int bucket, const void *const *inputs, void *const *outputs);

/* An output with a dimension that depends on the data is null in network_run. After the run this gives its elements,
 * which stay until the next, and writes its shape. */
NETWORK_API const void *network_result(network_t *handle, int number, int64_t *shape);

/* If the network has state, a handle is one stream. The state is not among its tensors: it starts at zero, and empty
 * where it is open, and each run that succeeds leaves it for the next. While it grows, each run needs network_resize
 * first. This starts again. */
NETWORK_API void network_reset(network_t *handle);

NETWORK_API void network_close(network_t *handle);

/* Null beyond the last. */
NETWORK_API const network_tensor *network_input(int bucket, int number);
NETWORK_API const network_tensor *network_output(int bucket, int number);
NETWORK_API int network_buckets(void);

#ifdef __cplusplus
}
#endif
#endif
