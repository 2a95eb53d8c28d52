/* A Go runtime that cannot get its addresses or its threads ends the process, so a child checks for them first. */
#include "shim.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

/* What a runtime takes as it starts, with a margin: addresses that it only reserves, writable ones, and threads.
   It may start with less, but only by ignoring that a reservation of 512 MiB has failed. */
enum { RESERVED = 1280 << 20, WRITABLE = 128 << 20, THREADS = 7 };

static void *wait_at(void *gate) {
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

static int can_start_threads(void) {
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[THREADS];
    sigset_t all, before;
    int started = 0;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* so that they take none of the program's signals */
    pthread_mutex_lock(&gate);
    while (started < THREADS && pthread_create(&threads[started], NULL, wait_at, &gate) == 0) started++;
    pthread_mutex_unlock(&gate);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
    return started == THREADS;
}

const char *hd_lack_of_room(void) {
    void *reserved = mmap(NULL, RESERVED, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    void *writable = mmap(NULL, WRITABLE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    const char *lack = NULL;
    if (reserved == MAP_FAILED || writable == MAP_FAILED)
        lack = "ulimit -v or -d, or the system's limit on overcommit, leaves too little memory for a second Go runtime";
    else if (!can_start_threads()) /* Their stacks come on top of the rest. */
        lack = "a limit on threads or on memory leaves too few threads for a second Go runtime";
    if (reserved != MAP_FAILED) munmap(reserved, RESERVED);
    if (writable != MAP_FAILED) munmap(writable, WRITABLE);
    return lack;
}
