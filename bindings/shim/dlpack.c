/* Tensors on a GPU: other libraries', read from DLPack capsules, and ours, written to them. */
#include "shim.h"

#include <stdatomic.h>
#include <stdlib.h>

/* The layouts and numbers of DLPack 1.0. */
enum { DL_CUDA = 2, DL_CUDA_MANAGED = 13, DL_FLOAT = 2, DL_READ_ONLY = 1, DL_COPIED = 2 };

typedef struct {
    void *data;
    int32_t device_type, device, rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* strides count elements, and may be NULL for row-major */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

static void delete_managed(dl_legacy *legacy, dl_versioned *versioned) {
    /* A deleter may run Python code, which must not see the pending exception. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (legacy && legacy->deleter) legacy->deleter(legacy);
    if (versioned && versioned->deleter) versioned->deleter(versioned);
    PyErr_Restore(type, value, traceback);
}

/* Counts the users of our memory separately from Python, since a consumer may call a deleter on any
   thread, without the GIL, and after the interpreter has ended. */
typedef struct {
    atomic_long users;
    int64_t id;
} Lease;

static void end_lease(Lease *lease, int operation) {
    if (atomic_fetch_sub(&lease->users, 1) > 1) return;
    hd_release(operation, lease->id);
    free(lease);
}

enum { MAX_RANK = 64 };

typedef struct {
    PyObject_HEAD
    hd_tensor tensor;
    intptr_t shape[MAX_RANK];
    char plain;    /* float32, row-major and aligned */
    char writable;
    intptr_t stream; /* that its library works on, or HD_UNKNOWN_STREAM */
    PyObject *source, *stream_owner;
    /* One of these keeps the memory. */
    dl_legacy *legacy;
    dl_versioned *versioned;
    Lease *lease;
} GpuTensor;

static PyTypeObject *tensor_type;

static GpuTensor *new_tensor(void) {
    GpuTensor *self = (GpuTensor *)PyType_GenericAlloc(tensor_type, 0);
    if (self) self->tensor.shape = self->shape;
    return self;
}

static void tensor_dealloc(PyObject *object) {
    GpuTensor *self = (GpuTensor *)object;
    delete_managed(self->legacy, self->versioned);
    if (self->lease) {
        PyThreadState *thread = PyEval_SaveThread();
        end_lease(self->lease, HD_RELEASE);
        PyEval_RestoreThread(thread);
    }
    Py_XDECREF(self->source);
    Py_XDECREF(self->stream_owner);
    PyObject_Free(self);
    Py_DECREF((PyObject *)tensor_type);
}

/* Returns a row-major run of memory that the lease keeps, and takes over one use of the lease. */
static PyObject *leased(Lease *lease, int place, void *data, intptr_t length) {
    GpuTensor *self = new_tensor();
    if (!self) {
        end_lease(lease, HD_RELEASE_LATER);
        return NULL;
    }
    self->tensor = (hd_tensor){.data = data, .shape = self->shape, .rank = 1, .length = length, .place = place};
    self->shape[0] = length;
    self->plain = self->writable = 1;
    self->lease = lease;
    return (PyObject *)self;
}

PyObject *hd_own_gpu(const hd_tensor *memory, int64_t id) {
    Lease *lease = malloc(sizeof *lease);
    if (!lease) {
        hd_release(HD_RELEASE_LATER, id);
        return PyErr_NoMemory();
    }
    atomic_init(&lease->users, 1);
    lease->id = id;
    return leased(lease, memory->place, memory->data, memory->length);
}

int hd_view_gpu(PyObject *object, hd_tensor *tensor) {
    if (Py_TYPE(object) != tensor_type || !((GpuTensor *)object)->plain) return 0;
    *tensor = ((GpuTensor *)object)->tensor;
    return 1;
}

void hd_order_gpu(PyObject *object, hd_order *order) {
    GpuTensor *self = (GpuTensor *)object;
    if (Py_TYPE(object) != tensor_type || self->lease) return;
    order->gpu = self->tensor.place - 1;
    for (intptr_t i = 0; i < order->count; i++)
        if (order->streams[i] == self->stream) return;
    order->streams[order->count++] = self->stream;
}

/* Returns what is wrong with t, or NULL. */
static const char *describe(GpuTensor *self, const dl_tensor *t) {
    if ((t->device_type != DL_CUDA && t->device_type != DL_CUDA_MANAGED) || t->device < 0)
        return "it is not on a CUDA device";
    if (t->rank < 0 || t->rank > MAX_RANK) return "it has too many axes";
    intptr_t length = 1;
    int row_major = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        self->shape[axis] = t->shape[axis];
        /* The stride of an axis of size 1 is never used, and libraries leave anything there. */
        if (t->strides && t->shape[axis] != 1 && t->strides[axis] != length) row_major = 0;
        if (t->shape[axis] < 0 || __builtin_mul_overflow(length, t->shape[axis], &length)) return "its shape is negative or too large";
    }
    if (length && !t->data) return "it has no memory of its own";
    uintptr_t address = length ? (uintptr_t)t->data + t->byte_offset : 0;
    self->tensor = (hd_tensor){.data = (void *)address, .shape = self->shape, .rank = t->rank, .length = length, .place = t->device + 1};
    self->plain = t->code == DL_FLOAT && t->bits == 32 && t->lanes == 1 && (row_major || !length) && address % sizeof(float) == 0;
    return NULL;
}

/* from_capsule(capsule, source, stream, stream_owner=None) takes a capsule over, or raises BufferError. */
static PyObject *from_capsule(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 && count != 4) return hd_misuse();
    intptr_t stream = PyLong_AsSsize_t(args[2]);
    GpuTensor *self = PyErr_Occurred() ? NULL : new_tensor();
    if (!self) return NULL;
    self->source = Py_NewRef(args[1]);
    self->stream = stream;
    self->stream_owner = count == 4 ? Py_NewRef(args[3]) : NULL;
    const char *problem = "__dlpack__ did not return a fresh DLPack capsule";
    if (PyCapsule_IsValid(args[0], VERSIONED)) {
        self->versioned = PyCapsule_GetPointer(args[0], VERSIONED);
        PyCapsule_SetName(args[0], "used_dltensor_versioned");
        if (self->versioned->major != 1) problem = "its DLPack version is not 1.x";
        else if (!(problem = describe(self, &self->versioned->tensor)))
            self->writable = !(self->versioned->flags & (DL_READ_ONLY | DL_COPIED));
    } else if (PyCapsule_IsValid(args[0], LEGACY)) {
        self->legacy = PyCapsule_GetPointer(args[0], LEGACY);
        PyCapsule_SetName(args[0], "used_dltensor");
        problem = describe(self, &self->legacy->tensor);
        self->writable = 1;
    }
    if (!problem) return (PyObject *)self;
    Py_DECREF(self);
    PyErr_SetString(PyExc_BufferError, problem);
    return NULL;
}

/* One allocation holds all that a capsule of ours points to. */
typedef struct {
    union {
        dl_legacy legacy;
        dl_versioned versioned;
    };
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} Export;

/* These never wait: a consumer may call them from where the GPU is waiting for it. */
static void delete_legacy(dl_legacy *managed) {
    end_lease(managed->context, HD_RELEASE_LATER);
    free(managed);
}

static void delete_versioned(dl_versioned *managed) {
    end_lease(managed->context, HD_RELEASE_LATER);
    free(managed);
}

static void delete_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, LEGACY)) delete_legacy(PyCapsule_GetPointer(capsule, LEGACY));
    if (PyCapsule_IsValid(capsule, VERSIONED)) delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
}

/* Returns the number of sizes, or -1 with an error set. */
static int read_sizes(PyObject *tuple, int64_t *sizes) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > MAX_RANK) hd_misuse();
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    return PyErr_Occurred() ? -1 : (int)count;
}

/* to_capsule(shape, strides, versioned, read_only, copied) exports memory that we own. */
static PyObject *to_capsule(PyObject *object, PyObject *args) {
    GpuTensor *self = (GpuTensor *)object;
    PyObject *shape, *strides;
    int versioned, read_only, copied;
    if (!PyArg_ParseTuple(args, "O!O!ppp", &PyTuple_Type, &shape, &PyTuple_Type, &strides, &versioned, &read_only, &copied))
        return NULL;
    if (!self->lease) return hd_misuse();
    Export *export = calloc(1, sizeof *export);
    if (!export) return PyErr_NoMemory();
    dl_tensor tensor = {self->tensor.data, DL_CUDA, self->tensor.place - 1, read_sizes(shape, export->shape),
                        DL_FLOAT, 32, 1, export->shape, export->strides, 0};
    uint64_t flags = (read_only ? DL_READ_ONLY : 0) | (copied ? DL_COPIED : 0);
    if (versioned) export->versioned = (dl_versioned){1, 0, self->lease, delete_versioned, flags, tensor};
    else export->legacy = (dl_legacy){tensor, self->lease, delete_legacy};
    PyObject *capsule = NULL;
    if (read_sizes(strides, export->strides) >= 0) capsule = PyCapsule_New(export, versioned ? VERSIONED : LEGACY, delete_unused);
    if (capsule) atomic_fetch_add(&self->lease->users, 1);
    else free(export);
    return capsule;
}

/* part(offset, length) views some elements of memory that we own. */
static PyObject *part(PyObject *object, PyObject *args) {
    GpuTensor *self = (GpuTensor *)object;
    Py_ssize_t offset, length;
    if (!PyArg_ParseTuple(args, "nn", &offset, &length)) return NULL;
    if (!self->lease || offset < 0 || length < 0 || length > self->tensor.length - offset) return hd_misuse();
    atomic_fetch_add(&self->lease->users, 1);
    return leased(self->lease, self->tensor.place, (float *)self->tensor.data + offset, length);
}

/* reshape(shape) changes the shape in place, and returns the tensor. */
static PyObject *reshape(PyObject *object, PyObject *shape) {
    GpuTensor *self = (GpuTensor *)object;
    int64_t sizes[MAX_RANK];
    int rank = read_sizes(shape, sizes);
    if (rank < 0) return NULL;
    /* Go refuses a shape that does not match the length. */
    for (int axis = 0; axis < rank; axis++) self->shape[axis] = sizes[axis];
    self->tensor.rank = rank;
    return Py_NewRef(object);
}

static PyObject *get_shape(PyObject *object, void *unused) {
    GpuTensor *self = (GpuTensor *)object;
    PyObject *shape = PyTuple_New(self->tensor.rank);
    for (intptr_t axis = 0; shape && axis < self->tensor.rank; axis++) {
        PyObject *size = PyLong_FromSsize_t(self->shape[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *get_gpu(PyObject *self, void *unused) { return PyLong_FromLong(((GpuTensor *)self)->tensor.place - 1); }

int hd_add_dlpack(PyObject *module) {
    static PyMemberDef members[] = {
        {"ndim", T_PYSSIZET, offsetof(GpuTensor, tensor.rank), READONLY, NULL},
        {"size", T_PYSSIZET, offsetof(GpuTensor, tensor.length), READONLY, NULL},
        {"plain", T_BOOL, offsetof(GpuTensor, plain), READONLY, NULL},
        {"writable", T_BOOL, offsetof(GpuTensor, writable), READONLY, NULL},
        {"source", T_OBJECT, offsetof(GpuTensor, source), READONLY, NULL},
        {NULL},
    };
    static PyGetSetDef properties[] = {{"shape", get_shape}, {"gpu", get_gpu}, {NULL}};
    static PyMethodDef methods[] = {
        {"to_capsule", to_capsule, METH_VARARGS, NULL},
        {"part", part, METH_VARARGS, NULL},
        {"reshape", reshape, METH_O, NULL},
        {NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, tensor_dealloc}, {Py_tp_members, members}, {Py_tp_getset, properties}, {Py_tp_methods, methods}, {0},
    };
    static PyType_Spec spec = {"hyperdrone._core._native.GpuTensor", sizeof(GpuTensor), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyMethodDef functions[] = {HD_FASTCALL("from_capsule", from_capsule), {NULL}};
    tensor_type = (PyTypeObject *)PyType_FromSpec(&spec);
    if (!tensor_type || PyModule_AddType(module, tensor_type) < 0) return -1;
    if (PyModule_AddIntConstant(module, "UNKNOWN_STREAM", HD_UNKNOWN_STREAM) < 0) return -1;
    return PyModule_AddFunctions(module, functions);
}
