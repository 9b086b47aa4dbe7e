/* Makes the calls of the C API that remote.py asks for, so that a test can check a library that it cannot load.
 *
 * Requests and replies are 64-bit words. An array or a text is its length in bytes, and then those. A tensor is its
 * address. Each reply starts with a status, after which a failure has only its message. */
#include <rushlight/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { CREATE, CALL, READ, TRACK, GRAD, RELEASE, THREADS, MOST_PARTS = 256 };

/* The memory of the present request. */
static void* parts[MOST_PARTS];
static int part_count;

static void* scratch(int64_t bytes) {
  if (part_count == MOST_PARTS || (parts[part_count] = calloc((size_t)bytes + 1, 1)) == NULL) exit(2);
  return parts[part_count++];
}

static void receive(void* into, int64_t bytes) {
  if (fread(into, 1, (size_t)bytes, stdin) != (size_t)bytes) exit(3);
}

static int64_t word(void) {
  int64_t value;
  receive(&value, sizeof value);
  return value;
}

static void* array(int64_t* bytes) {
  void* data = scratch(*bytes = word());
  receive(data, *bytes);
  return data;
}

static char* text(void) {
  int64_t bytes;
  return array(&bytes);
}

static rl_tensor* tensor(void) { return (rl_tensor*)(uintptr_t)word(); }

static rl_tensor** tensors(int64_t* count) {
  rl_tensor** list = scratch((*count = word()) * (int64_t)sizeof *list);
  for (int64_t i = 0; i < *count; ++i) list[i] = tensor();
  return list;
}

static void put(int64_t value) { fwrite(&value, sizeof value, 1, stdout); }

static void put_array(const void* data, int64_t bytes) {
  put(bytes);
  if (bytes > 0) fwrite(data, 1, (size_t)bytes, stdout);
}

static void put_tensors(rl_tensor* const* list, int64_t count) {
  put(count);
  for (int64_t i = 0; i < count; ++i) put((int64_t)(uintptr_t)rl_tensor_retain(list[i]));
}

static int succeeds(rl_status status) {
  put(status);
  if (status != RL_OK) put_array(rl_last_error(), snprintf(NULL, 0, "%s", rl_last_error()));
  return status == RL_OK;
}

static rl_argument argument(void) {
  const char* name = text();
  rl_argument given = rl_arg_named(*name != '\0' ? name : NULL, rl_arg_none());
  given.kind = (int32_t)word();
  if (given.kind == RL_ARGUMENT_TENSOR) {
    given.pointer = tensor();
  } else if (given.kind == RL_ARGUMENT_TENSORS) {
    given.pointer = tensors(&given.integer);
  } else if (given.kind == RL_ARGUMENT_STRING) {
    given.pointer = text();
  } else if (given.kind == RL_ARGUMENT_INTS) {
    given.pointer = array(&given.integer);
    given.integer /= 8;
  } else if (given.kind == RL_ARGUMENT_FLOAT || given.kind == RL_ARGUMENT_COMPLEX) {
    receive(&given.real, 8);
    receive(&given.imaginary, 8);
  } else {
    given.integer = word();
  }
  return given;
}

static void create(void) {
  int64_t size_bytes, bytes;
  const rl_dtype dtype = (rl_dtype)word();
  const int64_t* sizes = array(&size_bytes);
  const void* data = array(&bytes);
  rl_tensor* made = NULL;
  if (succeeds(rl_tensor_create(data, bytes, dtype, sizes, size_bytes / 8, &made))) put_tensors(&made, 1);
  rl_tensor_release(made);
}

static void call(void) {
  const char* name = text();
  const int64_t count = word();
  rl_argument* arguments = scratch(count * (int64_t)sizeof *arguments);
  rl_tensor** results = NULL;
  int64_t result_count = 0;
  for (int64_t i = 0; i < count; ++i) arguments[i] = argument();
  if (succeeds(rl_call_list(name, arguments, count, &results, &result_count))) put_tensors(results, result_count);
  rl_list_release(results, result_count);
}

static void read_out(void) {
  rl_tensor* source = tensor();
  rl_dtype dtype;
  const int64_t* sizes;
  int64_t dim, bytes;
  if (rl_tensor_dtype(source, &dtype) || rl_tensor_sizes(source, &sizes, &dim) || rl_tensor_nbytes(source, &bytes)) {
    exit(4);
  }
  void* data = scratch(bytes);
  if (!succeeds(rl_tensor_read(source, data, bytes))) return;
  put(dtype);
  put_array(sizes, 8 * dim);
  put_array(data, bytes);
}

static void grad(void) {
  int64_t count;
  rl_tensor* root = tensor();
  rl_tensor** inputs = tensors(&count);
  rl_tensor** grads = scratch(count * (int64_t)sizeof *grads);
  if (succeeds(rl_grad(root, NULL, inputs, count, 0, grads))) put_tensors(grads, count);
  for (int64_t i = 0; i < count; ++i) rl_tensor_release(grads[i]);
}

static void release(void) {
  int64_t count;
  rl_tensor** list = tensors(&count);
  for (int64_t i = 0; i < count; ++i) rl_tensor_release(list[i]);
  put(RL_OK);
}

int main(void) {
  for (int64_t request; fread(&request, sizeof request, 1, stdin) == 1; fflush(stdout)) {
    if (request == CREATE) create();
    if (request == CALL) call();
    if (request == READ) read_out();
    if (request == TRACK) succeeds(rl_tensor_set_requires_grad(tensor(), 1));
    if (request == GRAD) grad();
    if (request == RELEASE) release();
    if (request == THREADS) succeeds(rl_set_num_threads(word()));
    while (part_count > 0) free(parts[--part_count]);
  }
  return 0;
}
