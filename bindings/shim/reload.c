/* Loads the extension once more. The loader knows a library by its name and inode, so that takes a new file. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/syscall.h>
#endif

PyObject *PyInit__native(void);

/* Mapped at import, since the file may have been replaced or removed by the time that a child needs it. */
static const char *image = MAP_FAILED;
static size_t image_size;

/* A failure here matters only to a child, which reports it. */
void hd_map_extension(void) {
    Dl_info library;
    struct stat status;
    int file = dladdr((void *)hd_map_extension, &library) ? open(library.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return;
    if (fstat(file, &status) == 0) image = mmap(NULL, image_size = status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
}

/* Writes the image to a file that has just been opened, or is -1, and loads it. Returns NULL, or what went wrong. */
static const char *load(int file, const char *path, void **library) {
    if (file < 0) return strerror(errno);
    const char *problem = NULL;
    for (size_t done = 0; done < image_size && !problem;) {
        ssize_t count = write(file, image + done, image_size - done);
        if (count >= 0) done += count;
        else if (errno != EINTR) problem = strerror(errno);
    }
    if (!problem && !(*library = dlopen(path, RTLD_NOW | RTLD_LOCAL))) problem = dlerror();
    close(file);
    return problem;
}

static void *load_from_memory(void) {
    void *library = NULL;
#ifdef SYS_memfd_create
    /* One more slash each time makes a name that the loader has not seen. */
    static size_t slashes = 1;
    char path[1024] = "/proc/self/fd";
    if (++slashes > sizeof path / 2) return NULL;
    int file = (int)syscall(SYS_memfd_create, "hyperdrone", 1 /* MFD_CLOEXEC */);
    char *end = path + strlen(path);
    memset(end, '/', slashes);
    snprintf(end + slashes, 16, "%d", file);
    load(file, path, &library);
#endif
    return library;
}

static const char *load_from_disk(const char *folder, void **library) {
    char path[4096];
    snprintf(path, sizeof path, "%s/hyperdrone-XXXXXX", folder);
    int file = mkstemp(path);
    const char *problem = load(file, path, library);
    if (file >= 0) unlink(path);
    return problem;
}

int hd_load_copy(intptr_t *distance, char *reason, size_t size) {
    const char *folder = getenv("TMPDIR"), *problem = NULL;
    if (!folder || !*folder) folder = "/tmp";
    void *library = NULL;
    if (image == MAP_FAILED) problem = "the extension's file was not readable";
    else if (!(library = load_from_memory())) problem = load_from_disk(folder, &library);
    if (!problem) {
        /* The copies have one layout, so this distance holds for every function and variable. */
        void *init = dlsym(library, "PyInit__native");
        *distance = (intptr_t)init - (intptr_t)PyInit__native;
        if (init && *distance) return 0;
        problem = "the loader took it for the original";
    }
    snprintf(reason, size, "loading a copy from %s failed: %s", folder, problem);
    return -1;
}
