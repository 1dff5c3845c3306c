/* A message is three words, its kind, a number and its size, and then so many bytes. */
#pragma once
#include <stdint.h>
#include <unistd.h>

typedef struct { int64_t kind, number, size; } Header;

/* Both are false at the end of the stream, on an error, and when a signal comes. */
static inline int receive(int stream, void *data, int64_t size) {
    for (int64_t done = 0, part; done < size; done += part)
        if ((part = read(stream, (char *)data + done, size - done)) <= 0) return 0;
    return 1;
}

static inline int transmit(int stream, const void *data, int64_t size) {
    for (int64_t done = 0, part; done < size; done += part)
        if ((part = write(stream, (const char *)data + done, size - done)) <= 0) return 0;
    return 1;
}
