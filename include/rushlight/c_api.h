/* Rushlight's C API, in C99. docs/c-api.md is its manual.
 *
 * A function that returns `rl_status` gives RL_OK, or else a code, a message in `rl_last_error`, and outputs that are
 * as they were. No pointer may be NULL unless its comment says so. Arguments are borrowed for the call. Every handle
 * that a function gives out is the caller's to release.
 *
 * Later versions only add to this file: a number, a struct or a function that is here will not change.
 */
#ifndef RUSHLIGHT_C_API_H
#define RUSHLIGHT_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions ---- */

/* Goes up by one with each release that adds to this file. */
#define RL_API_VERSION 1

/* The library's RL_API_VERSION, which must be at least that of the header a program was compiled with. */
int32_t rl_api_version(void);
/* The release, such as "0.1.0". */
const char* rl_version(void);

/* ---- Errors ---- */

typedef int32_t rl_status;
enum {
  RL_OK = 0,
  RL_ERROR_RUNTIME = 1, /* anything that has no other code, such as shapes that do not fit */
  RL_ERROR_VALUE = 2,   /* a NULL pointer, or an unknown name or code, among others */
  RL_ERROR_TYPE = 3,    /* arguments that fit no signature, among others */
  RL_ERROR_INDEX = 4,
  RL_ERROR_NOT_IMPLEMENTED = 5,
  RL_ERROR_OUT_OF_MEMORY = 6,
  RL_ERROR_OVERFLOW = 7,
  RL_ERROR_BUFFER = 8, /* memory that cannot be shared */
  RL_ERROR_LINALG = 9
};

/* The message of this thread's latest failure, or "". It lasts until the next failure on this thread. */
const char* rl_last_error(void);
/* Sets that message and returns `status`, for a store's function to return in turn. */
rl_status rl_fail(rl_status status, const char* message);

/* ---- Tensors ---- */

typedef struct rl_tensor rl_tensor;

typedef int32_t rl_dtype;
enum {
  RL_BOOL = 1, /* one byte */
  RL_UINT8 = 2,
  RL_UINT16 = 3,
  RL_UINT32 = 4,
  RL_UINT64 = 5,
  RL_INT8 = 6,
  RL_INT16 = 7,
  RL_INT32 = 8,
  RL_INT64 = 9,
  RL_FLOAT16 = 10,
  RL_BFLOAT16 = 11,
  RL_FLOAT32 = 12,
  RL_FLOAT64 = 13,
  RL_COMPLEX32 = 14,
  RL_COMPLEX64 = 15,
  RL_COMPLEX128 = 16
};

typedef int32_t rl_device_type;
enum { RL_CPU = 1, RL_CUDA = 2, RL_META = 3 };

/* A CPU tensor with a copy of `data`, which is in row-major order and has exactly `bytes` bytes. An array without
 * entries may be NULL, here and everywhere. Factories such as "zeros" are operators; see `rl_call`. */
rl_status rl_tensor_create(const void* data, int64_t bytes, rl_dtype dtype, const int64_t* sizes, int64_t dim,
                           rl_tensor** tensor);
/* Adds a reference, which needs a release of its own, and returns `tensor`. Both functions accept NULL. */
rl_tensor* rl_tensor_retain(rl_tensor* tensor);
void rl_tensor_release(rl_tensor* tensor);

rl_status rl_tensor_dtype(rl_tensor* tensor, rl_dtype* dtype);
/* The index is -1 unless the device is a GPU. */
rl_status rl_tensor_device(rl_tensor* tensor, rl_device_type* type, int32_t* index);
rl_status rl_tensor_numel(rl_tensor* tensor, int64_t* numel);
/* The element count times the size of an element. */
rl_status rl_tensor_nbytes(rl_tensor* tensor, int64_t* bytes);
/* These arrays last until the tensor is released or changes its shape. Strides count elements. */
rl_status rl_tensor_sizes(rl_tensor* tensor, const int64_t** sizes, int64_t* dim);
rl_status rl_tensor_strides(rl_tensor* tensor, const int64_t** strides, int64_t* dim);

/* Copies the elements out in row-major order, whatever the strides and the device. `bytes` must be their very size. */
rl_status rl_tensor_read(rl_tensor* tensor, void* data, int64_t bytes);
/* The value of a tensor with one real element. */
rl_status rl_tensor_item(rl_tensor* tensor, double* value);
/* The first element, on the tensor's device, with the others where the strides say. Autograd does not notice writes
 * through this address. It is refused for a tensor over read-only memory. */
rl_status rl_tensor_data(rl_tensor* tensor, void** data);
/* The tensor as Python prints it. The text lasts until this thread calls the function again. */
rl_status rl_tensor_format(rl_tensor* tensor, const char** text);

/* ---- DLPack 1 ---- */

/* Defined by dlpack.h. On a GPU, the memory is ready on the current stream, or must be. */
struct DLManagedTensorVersioned;

/* Shares the memory of a tensor that does not require a gradient, until the consumer calls the deleter. */
rl_status rl_tensor_to_dlpack(rl_tensor* tensor, struct DLManagedTensorVersioned** managed);
/* Shares foreign memory. It takes `managed` over even if it fails, and calls the deleter once, on any thread. */
rl_status rl_tensor_from_dlpack(struct DLManagedTensorVersioned* managed, rl_tensor** tensor);

/* ---- Operators ---- */

enum {
  RL_ARGUMENT_NONE = 0,
  RL_ARGUMENT_TENSOR = 1,  /* `pointer` is an rl_tensor* */
  RL_ARGUMENT_BOOL = 2,    /* `integer` */
  RL_ARGUMENT_INT = 3,     /* `integer` */
  RL_ARGUMENT_FLOAT = 4,   /* `real` */
  RL_ARGUMENT_COMPLEX = 5, /* `real` and `imaginary` */
  RL_ARGUMENT_STRING = 6,  /* `pointer` is text; it may also name a device or a memory format */
  RL_ARGUMENT_DTYPE = 7,   /* `integer` is an rl_dtype */
  RL_ARGUMENT_INTS = 8,    /* `pointer` is an array of `integer` int64_t */
  RL_ARGUMENT_TENSORS = 9  /* `pointer` is an array of `integer` rl_tensor*, in which NULL stands for None */
};

/* It has no union, so that any language can fill it in. C has the `rl_arg_` functions below. */
typedef struct rl_argument {
  const char* name; /* NULL for a positional argument */
  int32_t kind;
  int64_t integer;
  double real;
  double imaginary;
  const void* pointer;
} rl_argument;

/* Calls the first overload of `name` that the arguments fit. A name such as "add_" works in place, and its result is
 * its first argument. `result` may be NULL to drop that. An operator without results gives NULL, and one with several
 * RL_ERROR_TYPE. */
rl_status rl_call(const char* name, const rl_argument* arguments, int64_t count, rl_tensor** result);
/* As `rl_call`, for any number of results. One that the operator leaves out is NULL. */
rl_status rl_call_list(const char* name, const rl_argument* arguments, int64_t count, rl_tensor*** results,
                       int64_t* result_count);
/* Releases the results of `rl_call_list` and their array, which may be NULL. Retain those that are to stay. */
void rl_list_release(rl_tensor** results, int64_t count);

/* Lists what can be called: one entry for each overload of each name. The texts last as long as the process. */
rl_status rl_operator_count(int64_t* count);
rl_status rl_operator_at(int64_t index, const char** name, const char** signature, const char** doc);

/* ---- Gradients ---- */

rl_status rl_tensor_requires_grad(rl_tensor* tensor, int32_t* requires_grad);
rl_status rl_tensor_set_requires_grad(rl_tensor* tensor, int32_t requires_grad);
/* What backward passes have added up for the tensor, or NULL. Setting NULL clears it. */
rl_status rl_tensor_grad(rl_tensor* tensor, rl_tensor** grad);
rl_status rl_tensor_set_grad(rl_tensor* tensor, rl_tensor* grad);

enum {
  RL_RETAIN_GRAPH = 1, /* allows another pass */
  RL_CREATE_GRAPH = 2  /* does too, and makes the gradients differentiable */
};

/* Adds the gradient of `root` to that of each leaf. `seed` is the root's own, and may be NULL for a single element. */
rl_status rl_backward(rl_tensor* root, rl_tensor* seed, uint32_t flags);
/* Instead gives the gradient for each of `count` inputs, or NULL for one that `root` does not depend on. */
rl_status rl_grad(rl_tensor* root, rl_tensor* seed, rl_tensor* const* inputs, int64_t count, uint32_t flags,
                  rl_tensor** grads);

/* Whether this thread records calls for backward passes, as it does at first. Setting returns the earlier value. */
int32_t rl_is_grad_enabled(void);
int32_t rl_set_grad_enabled(int32_t enabled);

/* ---- Settings of the process ---- */

/* Starts the random stream of this seed on every device. */
rl_status rl_manual_seed(uint64_t seed);
rl_status rl_get_num_threads(int64_t* count);
rl_status rl_set_num_threads(int64_t count);

/* ---- Gradient stores ---- */

/* How an outside library carries data-parallel training. Every rank makes the same calls in the same order.
 *
 * A value is contiguous, has no history, and is overwritten with the result. It stays valid until the exchange ends,
 * whereas a key must be copied. The functions run on the caller's thread, and all but `destroy` without Python's lock.
 * They report a failure with `rl_fail`. */
typedef struct rl_store_kind {
  size_t struct_size; /* sizeof(rl_store_kind), so that members can be added */
  void* context;      /* only passed to `create` */
  /* Joins the other ranks. `options` is the user's text, or "". */
  rl_status (*create)(void* context, const char* options, void** state, int64_t* rank, int64_t* size);
  /* Runs once for each `create` that succeeded, after the last `wait`. May be NULL. */
  void (*destroy)(void* state);
  /* Gives every rank the value that `root` has. */
  rl_status (*broadcast)(void* state, const char* key, rl_tensor* value, int64_t root);
  /* Gives every rank the sum of all ranks' values, which for integers must be exact. It either finishes, or sets
   * `ticket` to anything but NULL and goes on in the background. Exchanges under way have different keys. */
  rl_status (*pushpull)(void* state, const char* key, rl_tensor* value, void** ticket);
  /* Runs once for each ticket, and ends its exchange even if it fails. May be NULL if there are no tickets. */
  rl_status (*wait)(void* state, void* ticket);
} rl_store_kind;

/* Copies `kind` under a new name of lower-case letters, digits and underscores, which `rl_store_create` and Python's
 * `kvstore.create` then know. The library that has the functions must stay loaded. */
rl_status rl_store_register(const char* name, const rl_store_kind* kind);

typedef struct rl_store rl_store;

/* `name` is a registered one, or "local" for a process that works alone. `options` may be NULL. */
rl_status rl_store_create(const char* name, const char* options, rl_store** store);
/* Accepts NULL. */
void rl_store_release(rl_store* store);
rl_status rl_store_place(rl_store* store, int64_t* rank, int64_t* size);
/* These overwrite a contiguous tensor that does not require a gradient, and return when that is done. */
rl_status rl_store_broadcast(rl_store* store, const char* key, rl_tensor* value, int64_t root);
rl_status rl_store_pushpull(rl_store* store, const char* key, rl_tensor* value);

/* ---- Making arguments ---- */

static inline rl_argument rl_arg_of(int32_t kind, int64_t integer, double real, double imaginary, const void* pointer) {
  const rl_argument argument = {NULL, kind, integer, real, imaginary, pointer};
  return argument;
}
static inline rl_argument rl_arg_none(void) { return rl_arg_of(RL_ARGUMENT_NONE, 0, 0, 0, NULL); }
static inline rl_argument rl_arg_tensor(rl_tensor* tensor) { return rl_arg_of(RL_ARGUMENT_TENSOR, 0, 0, 0, tensor); }
static inline rl_argument rl_arg_bool(int32_t value) { return rl_arg_of(RL_ARGUMENT_BOOL, value, 0, 0, NULL); }
static inline rl_argument rl_arg_int(int64_t value) { return rl_arg_of(RL_ARGUMENT_INT, value, 0, 0, NULL); }
static inline rl_argument rl_arg_float(double value) { return rl_arg_of(RL_ARGUMENT_FLOAT, 0, value, 0, NULL); }
static inline rl_argument rl_arg_complex(double real, double imaginary) {
  return rl_arg_of(RL_ARGUMENT_COMPLEX, 0, real, imaginary, NULL);
}
static inline rl_argument rl_arg_string(const char* text) { return rl_arg_of(RL_ARGUMENT_STRING, 0, 0, 0, text); }
static inline rl_argument rl_arg_dtype(rl_dtype dtype) { return rl_arg_of(RL_ARGUMENT_DTYPE, dtype, 0, 0, NULL); }
static inline rl_argument rl_arg_ints(const int64_t* values, int64_t count) {
  return rl_arg_of(RL_ARGUMENT_INTS, count, 0, 0, values);
}
static inline rl_argument rl_arg_tensors(rl_tensor* const* tensors, int64_t count) {
  return rl_arg_of(RL_ARGUMENT_TENSORS, count, 0, 0, tensors);
}
static inline rl_argument rl_arg_named(const char* name, rl_argument argument) {
  argument.name = name;
  return argument;
}

#ifdef __cplusplus
}
#endif

#endif
