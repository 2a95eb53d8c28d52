/* Go starts threads at any time, and ends the process if it cannot. Each would take 8 MiB of addresses for its stack,
   and 64 MiB for an arena once it calls glibc's malloc or free, out of room that the memory checks have handed out.
   So Go's threads call neither, and have small stacks under a limit. The linker's --wrap sends the extension's own
   calls here, and no others. */
#ifdef __linux__

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Goroutines have stacks of their own. This one is for the scheduler and for calls into C. */
enum { SMALL_STACK = 512 << 10 };

/* From Go's runtime/cgo. The second starts a thread, which copies its request and frees it. The first passes it a
   request from malloc. */
void __real_x_cgo_thread_start(void *request);
void _cgo_sys_thread_start(void *request);

int __real_pthread_attr_init(pthread_attr_t *attributes);
void __real_free(void *block);

/* pthread_create calls malloc too, so this one thread starts all the others. */
static pthread_t starter;
static atomic_int has_starter;
static sem_t asked, copied;
static void *_Atomic pending;

static void wait_for(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {}
}

static void *serve(void *unused) {
    void *volatile block = malloc(1); /* takes its arena now, while there is room */
    __real_free(block);
    for (;;) {
        wait_for(&asked);
        _cgo_sys_thread_start(pending);
    }
    return NULL;
}

static void make_starter(void) {
    sigset_t all, before;
    sem_init(&asked, 0, 0);
    sem_init(&copied, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* so that it takes none of the program's signals */
    has_starter = pthread_create(&starter, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void __wrap_x_cgo_thread_start(void *request) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_once(&once, make_starter);
    if (!has_starter) {
        __real_x_cgo_thread_start(request);
        return;
    }
    pthread_mutex_lock(&turn);
    pending = request;
    sem_post(&asked);
    wait_for(&copied); /* The request is on the caller's stack. */
    pthread_mutex_unlock(&turn);
}

void __wrap_free(void *block) {
    if (block && block == pending) {
        pending = NULL;
        sem_post(&copied);
    } else {
        __real_free(block);
    }
}

/* The same test as limited in internal/memory. Go cannot be called from here. */
static int limited(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) return 1;
    if (getrlimit(RLIMIT_DATA, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) return 1;
    char mode;
    int file = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    int strict = read(file, &mode, 1) == 1 && mode == '2';
    close(file);
    return strict;
}

/* Go reads the size of its stack from the attributes, so pthread_create would be too late to change it. */
int __wrap_pthread_attr_init(pthread_attr_t *attributes) {
    int error = __real_pthread_attr_init(attributes);
    if (!error && has_starter && pthread_equal(pthread_self(), starter) && limited())
        pthread_attr_setstacksize(attributes, SMALL_STACK);
    return error;
}

#endif
