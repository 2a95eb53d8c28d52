// The part of the driver that gorgonia.org/cu does not reach. shim.c defines the cu* functions too.
#include <cuda.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// shim_open loads the driver's library. It returns NULL, or the loader's message, to be freed.
char *shim_open(void);
// shim_missing returns the name of a function that the library lacks, or NULL.
const char *shim_missing(void);
CUresult shim_init(void);

// The driver's handles are passed as integers where their value may be too small for a valid Go pointer.
CUresult shim_stream_wait(uintptr_t stream, CUevent event);

typedef struct {
    CUfunction function;
    uint32_t grid[3], block[3];
    size_t count;  // of arguments
} shim_launch;

// shim_add_node appends a launch to a graph, after *last unless that is NULL, and updates *last.
CUresult shim_add_node(CUgraph graph, CUgraphNode *last, shim_launch launch, uint64_t *args);
CUresult shim_patch_node(CUgraphExec exec, CUgraphNode node, shim_launch launch, uint64_t *args);

#pragma GCC visibility pop
