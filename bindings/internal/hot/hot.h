/* The calls that the C shim makes into Go. */
#ifndef HYPERDRONE_HOT_H
#define HYPERDRONE_HOT_H

#include <stdint.h>

/* Each operation, with the tensors that it takes. The passes come first. There is a y or a dy for each output. */
#define HD_OPERATIONS(X)                                              \
    X(EVALUATE)           /* y, noise, x... */                        \
    X(EVALUATE_STEP)      /* y, noise, x... */                        \
    X(FORWARD)            /* y, noise, x... */                        \
    X(BACKWARD)           /* dy, d_log_prob */                        \
    X(BACKWARD_INPUT)     /* dy, d_log_prob, dx... */                 \
    X(BACKWARD_FULL)      /* dy, d_log_prob, dx... */                 \
    X(STEP_FORWARD)       /* as FORWARD, for an unroll */             \
    X(STEP_BACKWARD)      /* as BACKWARD_FULL */                      \
    X(STEP_LOG_PROB)      /* as LOG_PROB */                           \
    X(OUTPUT)             /* the result */                            \
    X(LOG_PROB)           /* the result */                            \
    X(UPDATE_STATISTICS)  /* x... */                                  \
    X(LOAD_STATE_DICT)    /* the parameters, in their order */        \
    X(READ_PARAMETERS)    /* room for the same */                     \
    X(READ_GRADIENTS)     /* that or none; 1 if partial */            \
    X(MSE)                /* gradient, prediction, target, weights */ \
    X(HUBER)              /* the same */                              \
    X(CROSS_ENTROPY)      /* the same */                              \
    X(COPY)               /* destination, source */                   \
    X(ZERO_GRADIENT)                                                  \
    X(MARK_PARTIAL)                                                   \
    X(GRADIENT_NORM)                                                  \
    X(CLIP_GRADIENT_NORM)                                             \
    X(IS_NAN)                                                         \
    X(COPY_FROM)                                                      \
    X(POLYAK_UPDATE)                                                  \
    X(ADD_GRADIENT)                                                   \
    X(COPY_GRADIENT)                                                  \
    X(ABS_DIFF)                                                       \
    X(RESET_STATE)                                                    \
    X(OPTIMIZER_STEP)                                                 \
    X(PIN_PARAMETERS)                                                 \
    X(PIN_GRADIENTS)                                                  \
    X(ALLOCATE)                                                       \
    X(RELEASE)                                                        \
    X(RELEASE_LATER)

#define HD_ENUMERATE(name) HD_##name,
enum { HD_OPERATIONS(HD_ENUMERATE) };

/* A C-contiguous, aligned array. shape is NULL for a tensor that is left out. */
typedef struct {
    void *data;
    const intptr_t *shape;
    intptr_t rank, length;
    int is_double;
    int place; /* 0 for the host, or a GPU's index plus one */
} hd_tensor;

/* The streams on which other libraries use a call's tensors, each named once. */
typedef struct {
    intptr_t gpu, count;
    intptr_t *streams;
} hd_order;

enum { HD_UNKNOWN_STREAM = -1 };

typedef struct {
    int operation, mode;
    int64_t target, other; /* handles, or 0; other is a state or a second model */
    hd_tensor *tensors;
    intptr_t count;
    const void *mask; /* bytes that are 0 or 1, or NULL */
    intptr_t mask_length;
    hd_order *order; /* or NULL */
    double value; /* a scalar argument, then a scalar result */
} hd_call;

/* Returns NULL, or "kind: message" in memory from malloc. Pinning and allocating set the first
   tensor, and set other to a handle that keeps its memory in place. */
char *hyperdrone_call(hd_call *call);

/* HD_EVALUATE, or with a state HD_EVALUATE_STEP, for one input on the host and no options. */
typedef struct {
    int64_t model, state;
    hd_tensor y, x;
    char *error; /* what hyperdrone_call returns; as a result, cgo would take time to check it */
} hd_evaluation;

void hyperdrone_evaluate(hd_evaluation *call);

/* engine.Forks, or NULL until Go has started. The shim raises it, atomically, before each fork. */
extern uint64_t *hyperdrone_forks;

/* The first call in a forked child's runtime: see bridge.Inherit. Returns what hyperdrone_call does. */
char *hyperdrone_inherit(intptr_t distance, int torn, uint64_t forks, uint64_t line);

#endif
