//go:build cuda && linux

// Replaces libcuda at link time and forwards to it at run time, so that a program starts without a
// driver. The symbols are hidden: other libraries in the process get the real ones.
#include "shim.h"

#include <dlfcn.h>
#include <string.h>

// CUDA 12's CUDA_KERNEL_NODE_PARAMS_v2. With a function given, the last two are ignored.
typedef struct {
    CUDA_KERNEL_NODE_PARAMS v1;
    void *kernel;
    CUcontext context;
} node_params;

// Every function that we call: its name, the suffix of the driver's symbol, parameters and arguments.
// Where there is a suffix, the bare name is exported too, and is an older function.
#define FORWARDED(X) \
    X(cuDriverGetVersion, "", (int *version), (version)) \
    X(cuGetErrorName, "", (CUresult error, const char **text), (error, text)) \
    X(cuGetErrorString, "", (CUresult error, const char **text), (error, text)) \
    X(cuDeviceGetCount, "", (int *count), (count)) \
    X(cuDeviceGet, "", (CUdevice *device, int index), (device, index)) \
    X(cuDeviceGetName, "", (char *name, int length, CUdevice device), (name, length, device)) \
    X(cuDeviceTotalMem, "_v2", (size_t *bytes, CUdevice device), (bytes, device)) \
    X(cuDeviceGetAttribute, "", (int *value, CUdevice_attribute which, CUdevice device), (value, which, device)) \
    X(cuDevicePrimaryCtxRetain, "", (CUcontext *context, CUdevice device), (context, device)) \
    X(cuDevicePrimaryCtxRelease, "_v2", (CUdevice device), (device)) \
    X(cuCtxPushCurrent, "_v2", (CUcontext context), (context)) \
    X(cuCtxPopCurrent, "_v2", (CUcontext *context), (context)) \
    X(cuCtxSynchronize, "", (void), ()) \
    X(cuStreamCreate, "", (CUstream *stream, unsigned flags), (stream, flags)) \
    X(cuStreamSynchronize, "", (CUstream stream), (stream)) \
    X(cuStreamWaitEvent, "", (CUstream stream, CUevent event, unsigned flags), (stream, event, flags)) \
    X(cuEventCreate, "", (CUevent *event, unsigned flags), (event, flags)) \
    X(cuEventRecord, "", (CUevent event, CUstream stream), (event, stream)) \
    X(cuEventQuery, "", (CUevent event), (event)) \
    X(cuEventSynchronize, "", (CUevent event), (event)) \
    X(cuEventDestroy, "_v2", (CUevent event), (event)) \
    X(cuMemGetInfo, "_v2", (size_t *spare, size_t *total), (spare, total)) \
    X(cuMemAlloc, "_v2", (CUdeviceptr *address, size_t bytes), (address, bytes)) \
    X(cuMemFree, "_v2", (CUdeviceptr address), (address)) \
    X(cuMemHostAlloc, "", (void **host, size_t bytes, unsigned flags), (host, bytes, flags)) \
    X(cuMemHostGetDevicePointer, "_v2", (CUdeviceptr *address, void *host, unsigned flags), (address, host, flags)) \
    X(cuMemFreeHost, "", (void *host), (host)) \
    X(cuMemsetD32Async, "", (CUdeviceptr dst, unsigned value, size_t n, CUstream stream), (dst, value, n, stream)) \
    X(cuMemcpyHtoDAsync, "_v2", (CUdeviceptr dst, const void *src, size_t bytes, CUstream stream), \
      (dst, src, bytes, stream)) \
    X(cuMemcpyDtoHAsync, "_v2", (void *dst, CUdeviceptr src, size_t bytes, CUstream stream), \
      (dst, src, bytes, stream)) \
    X(cuModuleLoadData, "", (CUmodule *module, const void *image), (module, image)) \
    X(cuModuleGetFunction, "", (CUfunction *function, CUmodule module, const char *name), (function, module, name)) \
    X(cuLaunchKernel, "", \
      (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, \
       unsigned shared, CUstream stream, void **args, void **extra), \
      (function, gx, gy, gz, bx, by, bz, shared, stream, args, extra)) \
    X(cuGraphCreate, "", (CUgraph *graph, unsigned flags), (graph, flags)) \
    X(cuGraphDestroy, "", (CUgraph graph), (graph)) \
    X(cuGraphAddKernelNode_v2, "", \
      (CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count, const node_params *params), \
      (node, graph, after, count, params)) \
    X(cuGraphInstantiateWithFlags, "", (CUgraphExec *exec, CUgraph graph, unsigned long long flags), \
      (exec, graph, flags)) \
    X(cuGraphExecKernelNodeSetParams_v2, "", (CUgraphExec exec, CUgraphNode node, const node_params *params), \
      (exec, node, params)) \
    X(cuGraphLaunch, "", (CUgraphExec exec, CUstream stream), (exec, stream)) \
    X(cuGraphExecDestroy, "", (CUgraphExec exec), (exec))

#define HIDDEN __attribute__((visibility("hidden")))

#define DEFINE(name, suffix, parameters, arguments) \
    static CUresult(*real_##name) parameters; \
    HIDDEN CUresult name parameters { return real_##name ? real_##name arguments : CUDA_ERROR_NOT_INITIALIZED; }
FORWARDED(DEFINE)

static CUresult (*real_cuInit)(unsigned flags);
static const char *missing;

// gorgonia.org/cu calls this when the program starts, and exits if it fails.
HIDDEN CUresult cuInit(unsigned flags) {
    (void)flags;
    return CUDA_SUCCESS;
}

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (!function) missing = name;
    return function;
}

char *shim_open(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return strdup(dlerror());
#define FIND(name, suffix, parameters, arguments) real_##name = find(library, #name suffix);
    FORWARDED(FIND)
    real_cuInit = find(library, "cuInit");
    return NULL;
}

const char *shim_missing(void) { return missing; }

CUresult shim_init(void) { return real_cuInit(0); }

CUresult shim_stream_wait(uintptr_t stream, CUevent event) { return cuStreamWaitEvent((CUstream)stream, event, 0); }

static node_params describe(shim_launch launch, uint64_t *args, void **pointers) {
    for (size_t i = 0; i < launch.count; i++) pointers[i] = &args[i];
    return (node_params){.v1 = {
        .func = launch.function,
        .gridDimX = launch.grid[0], .gridDimY = launch.grid[1], .gridDimZ = launch.grid[2],
        .blockDimX = launch.block[0], .blockDimY = launch.block[1], .blockDimZ = launch.block[2],
        .kernelParams = pointers,
    }};
}

CUresult shim_add_node(CUgraph graph, CUgraphNode *last, shim_launch launch, uint64_t *args) {
    void *pointers[launch.count + 1];
    node_params params = describe(launch, args, pointers);
    CUgraphNode after = *last;
    return cuGraphAddKernelNode_v2(last, graph, after ? &after : NULL, after ? 1 : 0, &params);
}

CUresult shim_patch_node(CUgraphExec exec, CUgraphNode node, shim_launch launch, uint64_t *args) {
    void *pointers[launch.count + 1];
    node_params params = describe(launch, args, pointers);
    return cuGraphExecKernelNodeSetParams_v2(exec, node, &params);
}
