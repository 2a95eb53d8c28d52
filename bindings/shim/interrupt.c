/* Ctrl-C. Python runs its handlers only between bytecodes, so for the length of a slow call on the
   main thread a handler of ours follows Python's and asks Go to stop. */
#include "fork.h"
#include "watching.h"

#include <signal.h>
#include <stdlib.h>

static PyObject *get_handler, *default_handler;
static pthread_t main_thread;
static struct sigaction previous;
static size_t stopped_calls;

#define WORD ((atomic_uint *)&HD_GO(hyperdrone_watching)->word)

/* A call is repeated if the user's handler lets the program go on. Only a few repeats can be
   stopped, or a stream of signals would never let it end. */
enum { MOST_STOPS = 3 };

static void on_signal(int number, siginfo_t *info, void *context) {
    unsigned seen = atomic_load(WORD);
    if (previous.sa_flags & SA_SIGINFO) previous.sa_sigaction(number, info, context);
    else previous.sa_handler(number);
    /* On another thread, this may come so late that the call is already the next one. */
    if (seen & HD_WATCHED) atomic_compare_exchange_strong(WORD, &seen, seen | HD_REQUESTED);
}

int hd_watch(int stops) {
    if (!pthread_equal(pthread_self(), main_thread)) return 0;
    PyObject *handler = PyObject_CallFunction(get_handler, "i", SIGINT);
    if (!handler) return PyErr_Clear(), 0;
    int is_final = handler == default_handler, may_raise = PyCallable_Check(handler);
    Py_DECREF(handler);
    if (!may_raise || (!is_final && stops >= MOST_STOPS)) return 0;
    if (sigaction(SIGINT, NULL, &previous) < 0 || previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) return 0;

    HD_GO(hyperdrone_watching)->thread = main_thread;
    unsigned count = atomic_load(WORD) & -HD_NEXT_CALL;
    atomic_store(WORD, count + HD_NEXT_CALL + HD_WATCHED + (is_final ? 0 : HD_TENTATIVE));
    /* Go's threads have small stacks, so a handler that may run on one needs SA_ONSTACK. */
    struct sigaction ours = previous;
    ours.sa_sigaction = on_signal;
    ours.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGINT, &ours, NULL);
    if (PyOS_InterruptOccurred()) { /* It arrived just before, and checking has cleared it. */
        PyErr_SetInterrupt();
        atomic_fetch_or(WORD, HD_REQUESTED);
    }
    return 1;
}

/* Returns the word as the call left it. */
static unsigned unwatch(void) {
    struct sigaction found;
    sigaction(SIGINT, &previous, &found);
    if (found.sa_sigaction != on_signal) sigaction(SIGINT, &found, NULL); /* C code has set its own meanwhile. */
    return atomic_fetch_and(WORD, -HD_NEXT_CALL);
}

int hd_end_watch(int watched, char *error) {
    unsigned word = watched ? unwatch() : 0;
    if (!(word & HD_STOPPED)) return hd_check_result(error);
    free(error);
    stopped_calls++;
    if (PyErr_CheckSignals() < 0) return -1; /* Go holds no lock by now. */
    if (word & HD_TENTATIVE) return 1;
    PyErr_SetNone(PyExc_KeyboardInterrupt); /* Another library's handler kept the signal from Python. */
    return -1;
}

/* In a child, the thread that forked is the main one, and no call is under way. */
static void after_fork(void) {
    main_thread = pthread_self();
    if (atomic_load(WORD) & HD_WATCHED) unwatch();
}

/* stopped_calls() is for tests: to Python, a stop looks like a signal just after a whole call. */
static PyObject *count_stopped(PyObject *module, PyObject *unused) { return PyLong_FromSize_t(stopped_calls); }

int hd_add_interrupt(PyObject *module) {
    static PyMethodDef functions[] = {{"stopped_calls", count_stopped, METH_NOARGS, NULL}, {NULL}};
    /* The module signal wraps these in Python code, during which handlers could run. */
    PyObject *signal = PyImport_ImportModule("_signal");
    get_handler = signal ? PyObject_GetAttrString(signal, "getsignal") : NULL;
    default_handler = get_handler ? PyObject_GetAttrString(signal, "default_int_handler") : NULL;
    PyObject *threading = default_handler ? PyImport_ImportModule("threading") : NULL;
    PyObject *thread = threading ? PyObject_CallMethod(threading, "main_thread", NULL) : NULL;
    PyObject *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
    if (ident) main_thread = (pthread_t)PyLong_AsUnsignedLong(ident);
    Py_XDECREF(signal);
    Py_XDECREF(threading);
    Py_XDECREF(thread);
    Py_XDECREF(ident);
    pthread_atfork(NULL, NULL, after_fork);
    return PyErr_Occurred() ? -1 : PyModule_AddFunctions(module, functions);
}
