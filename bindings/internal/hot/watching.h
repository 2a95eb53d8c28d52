/* What the shim's signal handler shares with Go's package interrupt. */
#ifndef HYPERDRONE_WATCHING_H
#define HYPERDRONE_WATCHING_H

#include <pthread.h>

/* The bits of the word are that package's. Those from HD_NEXT_CALL up count the watched calls. */
enum { HD_WATCHED = 1, HD_TENTATIVE = 2, HD_REQUESTED = 4, HD_STOPPED = 8, HD_NEXT_CALL = 16 };

typedef struct {
    unsigned word;    /* only ever read and written atomically */
    pthread_t thread; /* of the watched call */
} hd_watching;

extern hd_watching hyperdrone_watching;

#endif
