/* Runs the first bucket, and prints its median latency.
 *
 *     cc example.c libnetwork.a -lpthread -lm -o example
 *     ./example network.weights [THREADS [INPUT_FILE... OUTPUT_FILE...]]
 *
 * The files hold raw tensors, as NumPy's `tofile` writes them. Without them the inputs are zeros. Open dimensions get
 * the sizes that the header lists as typical.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "network.h"

enum { TENSORS = NETWORK_INPUTS + NETWORK_OUTPUTS, MOST_RUNS = 1000 };

static void check(int good, const char *reason) {
    if (!good) fprintf(stderr, "error: %s\n", reason), exit(1);
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (time.tv_sec % 1000000) + time.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    check(argc == 2 || argc == 3 || argc == 3 + TENSORS, "give WEIGHTS [THREADS [INPUT_FILE... OUTPUT_FILE...]]");
    const char *error = NULL;
    network_t *net = network_open(argv[1], argc > 2 ? atoi(argv[2]) : 0, &error);
    check(net != NULL, error);

    void *data[TENSORS];
    size_t bytes[TENSORS];
    int64_t shapes[TENSORS][NETWORK_RANK] = NETWORK_TYPICAL_SHAPES, *rows[TENSORS];
    for (int n = 0; n < TENSORS; n++) rows[n] = shapes[n];
    error = network_resize(net, 0, (const int64_t *const *)rows, rows + NETWORK_INPUTS);
    check(error == NULL, error);
    for (int n = 0; n < TENSORS; n++) {
        const network_tensor *tensor = n < NETWORK_INPUTS ? network_input(0, n) : network_output(0, n - NETWORK_INPUTS);
        bytes[n] = tensor->element_bytes;
        int is_known = 1;
        for (int dim = 0; dim < tensor->rank; dim++) bytes[n] *= shapes[n][dim], is_known &= shapes[n][dim] >= 0;
        data[n] = is_known ? calloc(bytes[n] + 1, 1) : NULL;
        check(data[n] || !is_known, "there is not enough memory");
    }
    for (int n = 0; n < NETWORK_INPUTS && argc > 3; n++) {
        FILE *file = fopen(argv[3 + n], "rb");
        check(file && fread(data[n], 1, bytes[n] + 1, file) == bytes[n], "an input's file is missing or of another size");
        fclose(file);
    }

    double seconds[MOST_RUNS], end = now() + 0.5;
    int runs = 0;
    do {
        network_reset(net); /* Any state starts again. */
        network_resize(net, 0, (const int64_t *const *)rows, rows + NETWORK_INPUTS);
        double began = now();
        error = network_run(net, 0, (const void *const *)data, data + NETWORK_INPUTS);
        check(error == NULL, error);
        seconds[runs++] = now() - began;
    } while (runs < MOST_RUNS && now() < end);
    qsort(seconds, runs, sizeof *seconds, ascending);
    printf("%.4f ms\n", 1e3 * seconds[runs / 2]);

    for (int n = NETWORK_INPUTS; n < TENSORS && argc > 3; n++) {
        const void *result = data[n];
        if (!result) { /* Its shape depends on the data. */
            const network_tensor *tensor = network_output(0, n - NETWORK_INPUTS);
            result = network_result(net, n - NETWORK_INPUTS, shapes[n]), bytes[n] = tensor->element_bytes;
            for (int dim = 0; dim < tensor->rank; dim++) bytes[n] *= shapes[n][dim];
        }
        FILE *file = fopen(argv[3 + n], "wb");
        check(file && fwrite(result, 1, bytes[n], file) == bytes[n] && !fclose(file), "an output cannot be written");
    }
    for (int n = 0; n < TENSORS; n++) free(data[n]);
    network_close(net);
    return 0;
}
