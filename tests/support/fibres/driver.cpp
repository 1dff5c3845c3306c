// A stand-in for NVIDIA's driver. A module is the path of a library, and each thread of a block is a fibre.
// A warp runs until a barrier stops it, so a missing barrier shows, in one order of the threads or in the other.
#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace {
enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT = 201, NOT_FOUND = 500, LAUNCH_FAILED = 719 };
enum State { READY, AT_EXCHANGE, AT_BARRIER, DONE };
constexpr size_t STACK = 1 << 20, PAGE = 1 << 16, MOST_THREADS = 1024, MEMORY = size_t(4) << 30;
using Entry = int (*)(const long *);
struct Launch { Entry entry; unsigned blocks, threads; std::vector<long> values; };
using Graph = std::vector<Launch>;
struct Fibre { ucontext_t context; State state; unsigned exchanges; };

Fibre fibres[MOST_THREADS];
ucontext_t scheduler;
unsigned words[2][MOST_THREADS][8];
const Launch *running;
std::map<char *, std::pair<char *, size_t>> mappings;
thread_local int contexts;
}

extern "C" {
struct { unsigned x; } threadIdx, blockIdx;

static void stop(State state) {
  fibres[threadIdx.x].state = state;
  swapcontext(&fibres[threadIdx.x].context, &scheduler);
}

void __syncthreads() { stop(AT_BARRIER); }

const unsigned (*exchange(const unsigned *own))[8] {
  auto all = words[fibres[threadIdx.x].exchanges++ % 2];
  memcpy(all[threadIdx.x], own, sizeof all[0]);
  stop(AT_EXCHANGE);
  return all + threadIdx.x / 32 * 32;
}

static void start() {
  running->entry(running->values.data());
  stop(DONE);
}

// False if its threads do not all stop at the same kind of place.
static bool run_block(unsigned threads, bool backwards) {
  static char *stacks = (char *)mmap(0, STACK * MOST_THREADS, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (unsigned n = 0; n < threads; ++n) {
    getcontext(&fibres[n].context);
    fibres[n].context.uc_stack = {stacks + n * STACK, 0, STACK};
    fibres[n].exchanges = 0;
    makecontext(&fibres[n].context, start, 0);
  }
  do {
    for (unsigned warp = 0; warp < threads; warp += 32) {
      do {
        for (unsigned n = warp; n < warp + 32; ++n) {
          threadIdx.x = backwards ? threads - 1 - n : n;
          swapcontext(&scheduler, &fibres[threadIdx.x].context);
          if (fibres[threadIdx.x].state != fibres[backwards ? threads - 1 - warp : warp].state) return false;
        }
      } while (fibres[threadIdx.x].state == AT_EXCHANGE);
      if (fibres[threadIdx.x].state != fibres[backwards ? threads - 1 : 0].state) return false;
    }
  } while (fibres[0].state != DONE);
  return true;
}

#define ALWAYS(name, parameters, body) int fake_##name parameters { body; return SUCCESS; }
#define CALL(name, parameters, body) ALWAYS(name, parameters, if (!contexts) return INVALID_CONTEXT; body)

static int attribute(int number) {
  const std::map<int, int> known = {{1, 1024}, {8, 49152}, {13, 1400000}, {16, 108}, {36, 1500000}, {37, 5120}, {38, 1 << 20}, {75, 8}, {76, 0}};
  return known.at(number);
}

static int allocate(char **address, size_t nbytes) {  // It ends right before a page that faults.
  size_t size = (nbytes + PAGE - 1) / PAGE * PAGE;
  if (!nbytes || nbytes > MEMORY) return nbytes ? OUT_OF_MEMORY : INVALID_VALUE;
  char *start = (char *)mmap(0, size + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start + PAGE, size, PROT_READ | PROT_WRITE);
  memset(start + PAGE, 0xff, size);
  mappings[*address = start + PAGE + size - (nbytes + 15) / 16 * 16] = {start, size + 2 * PAGE};
  return SUCCESS;
}

static int run(const Graph &graph) {
  const bool backwards = getenv("FIBRES_BACKWARDS");
  for (const Launch &launch : graph)
    for (unsigned n = 0; n < launch.blocks; ++n) {
      running = &launch, blockIdx.x = backwards ? launch.blocks - 1 - n : n;
      if (!run_block(launch.threads, backwards)) return LAUNCH_FAILED;
    }
  return SUCCESS;
}

static double now() { return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

ALWAYS(cuInit, (unsigned), )
ALWAYS(cuDeviceGetCount, (int *count), *count = 1)
ALWAYS(cuDeviceGet, (int *device, int number), *device = number)
ALWAYS(cuDeviceGetAttribute, (int *value, int number, int), *value = attribute(number))
ALWAYS(cuDeviceGetName, (char *name, int size, int), strncpy(name, "Fibres on a CPU", size))
ALWAYS(cuDevicePrimaryCtxRetain, (void **context, int), *context = &mappings)
ALWAYS(cuCtxPushCurrent, (void *), ++contexts)
CALL(cuCtxPopCurrent, (void **), --contexts)
CALL(cuStreamCreate, (void **stream, unsigned), *stream = &running)
CALL(cuStreamSynchronize, (void *), )
CALL(cuEventCreate, (double **event, unsigned), *event = new double)
CALL(cuEventRecord, (double *event, void *), *event = now())
CALL(cuEventSynchronize, (double *), )
CALL(cuEventElapsedTime, (float *milliseconds, double *from, double *to), *milliseconds = *to - *from)
CALL(cuMemAlloc, (char **address, size_t nbytes), return allocate(address, nbytes))
CALL(cuMemFree, (char *address), munmap(mappings.at(address).first, mappings.at(address).second); mappings.erase(address))
CALL(cuMemcpyHtoDAsync, (void *to, void *from, size_t nbytes, void *), memcpy(to, from, nbytes))
CALL(cuMemcpyDtoHAsync, (void *to, void *from, size_t nbytes, void *), memcpy(to, from, nbytes))
CALL(cuMemcpyDtoDAsync, (void *to, void *from, size_t nbytes, void *), memcpy(to, from, nbytes))
CALL(cuModuleLoadData, (void **module, const char *path), if (!(*module = dlopen(path, RTLD_NOW))) return INVALID_VALUE)
CALL(cuModuleUnload, (void *module), dlclose(module))
CALL(cuModuleGetFunction, (void **function, void *module, const char *name),
     if (!(*function = dlsym(module, (std::string("enter_") + name).c_str()))) return NOT_FOUND)
CALL(cuGraphCreate, (Graph **graph, unsigned), *graph = new Graph)
CALL(cuGraphUpload, (Graph *, void *), )
CALL(cuGraphInstantiateWithFlags, (Graph **executable, Graph *graph, long), *executable = new Graph(*graph))
CALL(cuGraphDestroy, (Graph *graph), delete graph)
CALL(cuGraphExecDestroy, (Graph *graph), delete graph)
CALL(cuGraphLaunch, (Graph *graph, void *), return run(*graph))

struct Node { Entry entry; unsigned grid[3], block[3], shared; long **parameters; void *extra; };

// A node is its number from 1, and must follow the one before it.
int fake_cuGraphAddKernelNode(size_t *added, Graph *graph, const size_t *after, size_t count, const Node *node) {
  const unsigned blocks = node->grid[0] * node->grid[1] * node->grid[2], threads = node->block[0] * node->block[1] * node->block[2];
  if (!contexts) return INVALID_CONTEXT;
  if ((count ? *after : 0) != graph->size() || node->shared || node->extra) return INVALID_VALUE;
  if (!blocks || !threads || threads > MOST_THREADS || threads % 32) return INVALID_VALUE;
  graph->push_back({node->entry, blocks, threads, {}});
  for (int n = 0; n < node->entry(0); ++n) graph->back().values.push_back(*node->parameters[n]);
  *added = graph->size();
  return SUCCESS;
}

int cuGetProcAddress_v2(const char *name, void **function, int, long, int *) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), (std::string("fake_") + name).c_str());
  if (std::string(name) == "cuGetProcAddress") *function = (void *)cuGetProcAddress_v2;  // Older bindings ask for it.
  return SUCCESS;
}
}
