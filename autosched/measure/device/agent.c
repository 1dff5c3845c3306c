/* Serves `agent.py` on its standard streams. When they close or fall silent, it ends its child and removes its folder. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "frames.h"
#include "cpu.h"

enum { PUT, REMOVE, READ, AFFINITY, IDENTIFY, START, CALL, HEARTBEAT };
enum { DONE, REFUSED, DIED, TIMED_OUT };

static const char *folder;
static unsigned silence_s;
static pid_t child; /* Only `end_child` reaps it, so its number is never another's. */
static int to_child = -1, from_child = -1;
static char buffer[1 << 16];

static int end_child(void) {
    int status = 0;
    if (child > 0) kill(-child, SIGKILL), kill(child, SIGKILL), waitpid(child, &status, 0);
    close(to_child), close(from_child);
    child = 0, to_child = from_child = -1;
    return status;
}

static void finish(void) {
    end_child();
    DIR *files = opendir(folder);
    for (struct dirent *file; files && (file = readdir(files));) unlinkat(dirfd(files), file->d_name, 0);
    rmdir(folder);
    _exit(0);
}

static int64_t part_of(int64_t size) { return size < (int64_t)sizeof buffer ? size : (int64_t)sizeof buffer; }

/* A link may be lost with no end of file, so each transfer has a time limit. */
static void take(void *data, int64_t size) {
    alarm(silence_s);
    if (!receive(0, data, size)) finish();
}

static void give(const void *data, int64_t size) {
    for (int64_t done = 0, part; done < size; done += part) {
        alarm(silence_s);
        if (!transmit(1, (const char *)data + done, part = part_of(size - done))) finish();
    }
}

static void reply(int64_t kind, int64_t number, const void *data, int64_t size) {
    give(&(Header){kind, number, size}, sizeof(Header)), give(data, size);
}

static void conclude(int error) {
    const char *words = error ? strerror(error) : "";
    reply(error ? REFUSED : DONE, error, words, strlen(words));
}

/* Passes the rest of a request on, and reads it to its end whatever happens. Gives the first error. */
static int forward(int stream, int64_t size, int error) {
    for (int64_t part; size > 0; size -= part) {
        take(buffer, part = part_of(size));
        if (!error && !transmit(stream, buffer, part)) error = errno;
    }
    return error;
}

static void put(const char *path, int64_t size) {
    unlink(path);
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    int error = forward(file, size, file < 0 ? errno : 0);
    if (file >= 0 && close(file) && !error) error = errno;
    if (error) unlink(path);
    conclude(error);
}

static void send_file(const char *path) {
    static char contents[1 << 20];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    int64_t size = 0;
    for (int64_t part; (part = read(file, contents + size, sizeof contents - size)) > 0;) size += part;
    close(file);
    reply(DONE, 0, contents, size);
}

/* `words` are the file for its errors and then its command, each ended by a zero. */
static void start(char *words, int64_t size) {
    char *command[256] = {0};
    int down[2], up[2], count = 0;
    for (char *word = words; word < words + size && count < 255; word += strlen(word) + 1) command[count++] = word;
    end_child();
    if (pipe2(down, O_CLOEXEC) || pipe2(up, O_CLOEXEC) || (child = fork()) < 0) return conclude(errno);
    if (!child) {
        setpgid(0, 0), prctl(PR_SET_PDEATHSIG, SIGKILL), setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(down[0], 0), dup2(up[1], 1), dup2(open(command[0], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600), 2);
        execvp(command[1], command + 1);
        const char *reason = strerror(errno);
        transmit(2, reason, strlen(reason)), _exit(127);
    }
    close(down[0]), close(up[1]);
    to_child = down[1], from_child = up[0];
    conclude(0);
}

static int64_t milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Whether the child answers or ends in time. Only heartbeats come meanwhile. */
static int await_child(int64_t timeout_ms) {
    for (int64_t end = milliseconds() + timeout_ms, left; (left = end - milliseconds()) > 0;) {
        struct pollfd streams[] = {{from_child, POLLIN, 0}, {0, POLLIN, 0}};
        if (poll(streams, 2, left) < 0) finish();
        if (streams[0].revents) return 1;
        if (streams[1].revents) take(&(Header){0}, sizeof(Header));
    }
    return 0;
}

static void call(Header request) {
    forward(to_child, request.size, !transmit(to_child, &request, sizeof request));
    if (!await_child(request.number)) return end_child(), reply(TIMED_OUT, 0, "", 0);
    Header answer;
    char *data = NULL;
    if (receive(from_child, &answer, sizeof answer) && (data = malloc(answer.size + 1)) &&
        receive(from_child, data, answer.size))
        reply(DONE, 0, data, answer.size);
    else {
        /* Its streams close before it has a status, and killing it now could replace that. */
        siginfo_t death = {0};
        for (int n = 0; n < 1000 && !waitid(P_PID, child, &death, WEXITED | WNOHANG | WNOWAIT) && !death.si_pid; n++)
            usleep(1000);
        int status = end_child();
        reply(DIED, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status), "", 0);
    }
    free(data);
}

/* A write that is partly done goes on, and needs another signal. */
static void interrupted(int signal) { close(0), close(1), alarm(1); }

int main(int argc, char **argv) {
    folder = argv[1], silence_s = atoi(argv[3]);
    struct sigaction stop = {.sa_handler = interrupted};
    sigaction(SIGHUP, &stop, NULL), sigaction(SIGTERM, &stop, NULL), sigaction(SIGINT, &stop, NULL);
    sigaction(SIGALRM, &stop, NULL), sigprocmask(SIG_SETMASK, &stop.sa_mask, NULL);
    signal(SIGPIPE, SIG_IGN), signal(SIGXFSZ, SIG_IGN), signal(SIGCHLD, SIG_DFL);
    give(argv[2], strlen(argv[2])), give("\n", 1);
    for (Header request;;) {
        take(&request, sizeof request);
        if (request.kind == HEARTBEAT) continue;
        if (request.kind == CALL) {
            call(request);
            continue;
        }
        static char text[1 << 14];
        int64_t length = request.kind == PUT ? request.number : request.size;
        if (length < 0 || length >= (int64_t)sizeof text) finish();
        take(text, length), text[length] = 0;
        cpu_set_t allowed = {0};
        uint32_t answer[5];
        switch (request.kind) {
        case PUT: put(text, request.size - length); break;
        case REMOVE: unlink(text), conclude(0); break;
        case READ: send_file(text); break;
        case AFFINITY: sched_getaffinity(0, sizeof allowed, &allowed), reply(DONE, 0, &allowed, sizeof allowed); break;
        case IDENTIFY: identify(request.number, request.number >> 32, answer), reply(DONE, 0, answer, sizeof answer); break;
        case START: start(text, length); break;
        default: finish();
        }
    }
}
