/* Uses the C API as a C program does. The argument names the check, and a failure prints its line. */
#define _POSIX_C_SOURCE 200809L

#include <math.h>
#include <pthread.h>
#include <rushlight/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "checks.c:%d failed; the last error is \"%s\"\n", line, rl_last_error());
  exit(1);
}

#define EXPECT(condition) expect(condition, __LINE__)
#define OK(call) EXPECT((call) == RL_OK)
#define FAILS(call, code, words) EXPECT((call) == RL_ERROR_##code && strstr(rl_last_error(), words) != NULL)
#define COUNT(type, ...) (int64_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define LIST(type, ...) (type[]){__VA_ARGS__}, COUNT(type, __VA_ARGS__)
#define ARGS(...) LIST(rl_argument, __VA_ARGS__)
#define CALL(name, ...) call(name, ARGS(__VA_ARGS__), __LINE__)
#define HOLDS(tensor, ...) EXPECT(holds(tensor, LIST(float, __VA_ARGS__)))
#define T rl_arg_tensor
#define I rl_arg_int

/* Tensors that live until the end of a check, or of a training step. */
static rl_tensor* pool[256];
static int pooled = 0;

static rl_tensor* keep(rl_tensor* tensor) {
  EXPECT(pooled < 256);
  return pool[pooled++] = tensor;
}

static void drain_to(int level) {
  while (pooled > level) rl_tensor_release(pool[--pooled]);
}

static rl_tensor* call(const char* name, const rl_argument* arguments, int64_t count, int line) {
  rl_tensor* result;
  expect(rl_call(name, arguments, count, &result) == RL_OK, line);
  return keep(result);
}

static rl_tensor* matrix(int64_t rows, const float* values, int64_t count) {
  rl_tensor* tensor;
  OK(rl_tensor_create(values, count * 4, RL_FLOAT32, LIST(int64_t, rows, count / rows), &tensor));
  return keep(tensor);
}

static rl_tensor* one_to_six(void) { return matrix(2, LIST(float, 1, 2, 3, 4, 5, 6)); }

static rl_tensor* grad_of(rl_tensor* tensor) {
  rl_tensor* grad;
  OK(rl_tensor_grad(tensor, &grad));
  return keep(grad);
}

static int holds(rl_tensor* tensor, const float* expected, int64_t count) {
  float actual[16];
  OK(rl_tensor_read(tensor, actual, count * 4));
  return memcmp(actual, expected, (size_t)count * 4) == 0;
}

static void tensors(void) {
  rl_tensor *x = one_to_six(), *turned = CALL("t", T(x)), *other;
  const int64_t* values;
  int64_t number;
  int32_t code, index;
  const char* text;
  void* data;
  double item;

  EXPECT(rl_api_version() == RL_API_VERSION);
  EXPECT(rl_tensor_dtype(x, &code) == RL_OK && code == RL_FLOAT32);
  EXPECT(rl_tensor_device(x, &code, &index) == RL_OK && code == RL_CPU && index == -1);
  EXPECT(rl_tensor_numel(x, &number) == RL_OK && number == 6);
  EXPECT(rl_tensor_nbytes(x, &number) == RL_OK && number == 24);
  EXPECT(rl_tensor_sizes(turned, &values, &number) == RL_OK && number == 2 && values[0] == 3 && values[1] == 2);
  EXPECT(rl_tensor_strides(turned, &values, &number) == RL_OK && number == 2 && values[0] == 1 && values[1] == 3);
  HOLDS(turned, 1, 4, 2, 5, 3, 6);
  OK(rl_tensor_data(CALL("select", T(x), I(0), I(1)), &data));
  *(float*)data = 9;
  HOLDS(x, 1, 2, 3, 9, 5, 6);
  OK(rl_tensor_format(CALL("sum", T(x)), &text));
  EXPECT(strcmp(text, "tensor(26.)") == 0);

  OK(rl_tensor_create((uint8_t[]){0, 2, 255}, 3, RL_BOOL, LIST(int64_t, 3), &other));
  EXPECT(rl_tensor_item(CALL("sum", T(keep(other))), &item) == RL_OK && item == 2);
  OK(rl_tensor_create(&item, 8, RL_FLOAT64, NULL, 0, &other));
  EXPECT(rl_tensor_sizes(keep(other), &values, &number) == RL_OK && number == 0);
  OK(rl_tensor_create(NULL, 0, RL_INT8, LIST(int64_t, 0, 3), &other));
  OK(rl_tensor_read(keep(other), NULL, 0));

  other = rl_tensor_retain(turned);
  drain_to(0);
  HOLDS(keep(other), 1, 9, 2, 5, 3, 6);
}

static void operators(void) {
  rl_tensor *x = one_to_six(), *out = CALL("zeros", I(2), I(3)), **results;
  const char *name, *signature, *doc;
  int64_t count, index, found = 0;
  int32_t code, device;

  HOLDS(CALL("add", T(x), T(x), rl_arg_named("alpha", rl_arg_float(0.5))), 1.5, 3, 4.5, 6, 7.5, 9);
  HOLDS(CALL("sum", rl_arg_named("dim", I(0)), rl_arg_named("input", T(x))), 5, 7, 9);
  HOLDS(CALL("sum", T(x), rl_arg_ints(LIST(int64_t, 1)), rl_arg_bool(1)), 6, 15);
  HOLDS(CALL("clip", T(x), rl_arg_none(), I(2)), 1, 2, 2, 2, 2, 2);
  HOLDS(CALL("leaky_relu", T(CALL("sub", I(3), T(x))), I(2)), 2, 1, 0, -2, -4, -6);
  HOLDS(CALL("div", T(x), I(2), rl_arg_named("rounding_mode", rl_arg_string("floor"))), 0, 1, 1, 2, 2, 3);
  HOLDS(CALL("imag", T(CALL("mul", T(x), rl_arg_complex(0, 2)))), 2, 4, 6, 8, 10, 12);
  HOLDS(CALL("sum", T(CALL("cat", rl_arg_tensors(LIST(rl_tensor*, x, x, out)))), I(0)), 10, 14, 18);
  HOLDS(CALL("where", T(CALL("gt", T(x), I(3))), T(x), T(out)), 0, 0, 0, 4, 5, 6);
  EXPECT(rl_tensor_dtype(CALL("to", T(x), rl_arg_dtype(RL_INT16)), &code) == RL_OK && code == RL_INT16);
  EXPECT(rl_tensor_device(CALL("to", T(x), rl_arg_string("meta")), &code, &device) == RL_OK && code == RL_META);
  HOLDS(CALL("view",
             T(CALL("clone", T(CALL("t", T(x))), rl_arg_named("memory_format", rl_arg_string("contiguous_format")))),
             I(-1)),
        1, 4, 2, 5, 3, 6);

  EXPECT(CALL("neg", T(x), rl_arg_named("out", T(out))) == out);
  EXPECT(CALL("mul_", T(out), I(-2)) == out);
  HOLDS(out, 2, 4, 6, 8, 10, 12);

  OK(rl_call_list("max", ARGS(T(x), I(1)), &results, &count));
  EXPECT(count == 2);
  HOLDS(results[0], 3, 6);
  HOLDS(CALL("to", T(results[1]), rl_arg_dtype(RL_FLOAT32)), 2, 2);
  rl_list_release(results, count);

  OK(rl_operator_count(&count));
  for (index = 0; index < count; ++index) {
    OK(rl_operator_at(index, &name, &signature, &doc));
    EXPECT(name[0] != '_' && strstr(signature, name) == signature && signature[strlen(name)] == '(');
    found += strcmp(signature, "tanh_(Tensor input)") == 0 && doc[0] != '\0';
  }
  EXPECT(found == 1);
}

static void gradients(void) {
  rl_tensor *x = one_to_six(), *unused = one_to_six(), *cubes, *grads[2];
  int32_t flag;
  OK(rl_tensor_set_requires_grad(x, 1));
  OK(rl_tensor_set_requires_grad(unused, 1));
  cubes = CALL("sum", T(CALL("pow", T(x), I(3))));
  OK(rl_grad(cubes, NULL, LIST(rl_tensor*, x, unused), RL_CREATE_GRAPH, grads));
  HOLDS(keep(grads[0]), 3, 12, 27, 48, 75, 108);
  EXPECT(grads[1] == NULL && grad_of(x) == NULL);
  OK(rl_backward(grads[0], CALL("ones_like", T(x)), RL_RETAIN_GRAPH));
  HOLDS(grad_of(x), 6, 12, 18, 24, 30, 36);
  OK(rl_backward(cubes, NULL, 0));
  HOLDS(grad_of(x), 9, 24, 45, 72, 105, 144);
  FAILS(rl_backward(cubes, NULL, 0), RUNTIME, "retain_graph");
  FAILS(rl_call("add_", ARGS(T(x), I(1)), NULL), RUNTIME, "leaf");

  EXPECT(rl_set_grad_enabled(0) == 1 && !rl_is_grad_enabled());
  EXPECT(rl_tensor_requires_grad(CALL("neg", T(x)), &flag) == RL_OK && !flag);
  EXPECT(rl_set_grad_enabled(1) == 0);
  EXPECT(rl_tensor_requires_grad(CALL("neg", T(x)), &flag) == RL_OK && flag);
}

static void training(void) {
  const rl_argument trained = rl_arg_named("requires_grad", rl_arg_bool(1));
  rl_tensor *inputs = matrix(4, LIST(float, 0, 0, 0, 1, 1, 0, 1, 1)), *targets = matrix(4, LIST(float, 0, 1, 1, 0));
  rl_tensor* weights[3];
  double loss = NAN;
  int level, step, i;
  OK(rl_manual_seed(0));
  weights[0] = CALL("randn", I(8), I(2), trained);
  weights[1] = CALL("randn", I(8), trained);
  weights[2] = CALL("randn", I(1), I(8), trained);
  for (level = pooled, step = 0; step < 500; ++step, drain_to(level)) {
    rl_tensor* hidden = CALL("tanh", T(CALL("linear", T(inputs), T(weights[0]), T(weights[1]))));
    rl_tensor* error = CALL("mse_loss", T(CALL("linear", T(hidden), T(weights[2]))), T(targets));
    OK(rl_tensor_item(error, &loss));
    OK(rl_backward(error, NULL, 0));
    rl_set_grad_enabled(0);
    for (i = 0; i < 3; ++i) {
      CALL("sub_", T(weights[i]), T(grad_of(weights[i])), rl_arg_named("alpha", rl_arg_float(0.05)));
      OK(rl_tensor_set_grad(weights[i], NULL));
    }
    rl_set_grad_enabled(1);
  }
  EXPECT(loss < 1e-3);
}

static void settings(void) {
  float first[4];
  int64_t count;
  OK(rl_manual_seed(7));
  OK(rl_tensor_read(CALL("rand", I(4)), first, sizeof first));
  EXPECT(!holds(CALL("rand", I(4)), first, 4));
  OK(rl_manual_seed(7));
  EXPECT(holds(CALL("rand", I(4)), first, 4));
  OK(rl_set_num_threads(3));
  FAILS(rl_set_num_threads(0), RUNTIME, "positive");
  EXPECT(rl_get_num_threads(&count) == RL_OK && count == 3);
}

static void refusals(void) {
  rl_tensor *x = one_to_six(), *out = x, **list;
  const char* text;
  float six[6];
  double item;
  int64_t count;

  FAILS(rl_tensor_create(six, 20, RL_FLOAT32, LIST(int64_t, 6), &out), VALUE, "has 24 bytes, but got 20");
  FAILS(rl_tensor_create(six, 24, 99, LIST(int64_t, 6), &out), VALUE, "code 99");
  FAILS(rl_tensor_create(six, 24, RL_FLOAT32, LIST(int64_t, -2, -3), &out), RUNTIME, "[-2, -3]");
  FAILS(rl_tensor_create(six, 0, RL_FLOAT32, LIST(int64_t, INT64_C(1) << 62, 4), &out), RUNTIME, "shape");
  FAILS(rl_tensor_create(six, 4, RL_FLOAT32, &count, -1, &out), VALUE, "-1 entries");
  FAILS(rl_tensor_create(NULL, 24, RL_FLOAT32, LIST(int64_t, 6), &out), VALUE, "data is NULL");
  FAILS(rl_tensor_read(x, six, 20), VALUE, "has 24 bytes");
  FAILS(rl_tensor_item(x, &item), RUNTIME, "6 elements");
  FAILS(rl_tensor_read(CALL("to", T(x), rl_arg_string("meta")), six, 24), BUFFER, "meta");

  FAILS(rl_call("no_such", NULL, 0, &out), VALUE, "no operator named 'no_such'");
  FAILS(rl_call("_softmax", ARGS(T(x)), &out), VALUE, "no operator");
  FAILS(rl_call("tanh", NULL, 0, &out), TYPE, "tanh: the required argument 'input' is missing");
  FAILS(rl_call("tanh", ARGS(I(1)), &out), TYPE, "must be a Tensor, not an int");
  FAILS(rl_call("tanh", ARGS(T(x), T(x)), &out), TYPE, "at most 1");
  FAILS(rl_call("tanh", ARGS(T(x), rl_arg_named("input", T(x))), &out), TYPE, "multiple values");
  FAILS(rl_call("tanh", ARGS(T(x), rl_arg_named("dim", I(0))), &out), TYPE, "unexpected keyword argument 'dim'");
  FAILS(rl_call("sum", ARGS(rl_arg_named("dim", I(0)), T(x)), &out), TYPE, "follows a named one");
  FAILS(rl_call("max", ARGS(T(x), rl_arg_float(1)), &out), TYPE, "max(Tensor input, int dim");
  FAILS(rl_call("max", ARGS(T(x), I(0)), &out), TYPE, "rl_call_list");
  FAILS(rl_call("add_", ARGS(I(1), T(x)), &out), TYPE, "a Tensor to change");
  FAILS(rl_call("zeros", ARGS(I(1), rl_arg_float(2)), &out), TYPE, "must be an int");
  FAILS(rl_call("cat", ARGS(rl_arg_tensors(LIST(rl_tensor*, x, NULL))), &out), TYPE, "None");
  FAILS(rl_call("add", ARGS(T(x), T(NULL)), &out), VALUE, "argument 1: the tensor is NULL");
  FAILS(rl_call("zeros", ARGS(rl_arg_ints(NULL, 2)), &out), VALUE, "NULL");
  FAILS(rl_call("to", ARGS(T(x), rl_arg_string(NULL)), &out), VALUE, "NULL");
  FAILS(rl_call("to", ARGS(T(x), rl_arg_string("tpu")), &out), RUNTIME, "'tpu'");
  FAILS(rl_call("tanh", ARGS(rl_arg_of(77, 0, 0, 0, NULL)), &out), VALUE, "code 77");
  FAILS(rl_call_list("sum", ARGS(T(x), I(2)), &list, &count), INDEX, "sum: Dimension out of range");
  FAILS(rl_call("matmul", ARGS(T(x), T(x)), &out), RUNTIME, "matmul: ");
  FAILS(rl_call("empty", ARGS(I(INT64_C(1) << 58)), &out), OUT_OF_MEMORY, "empty: ");
#ifndef WITHOUT_LAPACK
  FAILS(rl_call("linalg_inv", ARGS(T(CALL("zeros", I(2), I(2)))), &out), LINALG, "singular");
#endif
  FAILS(rl_operator_at(-1, &text, &text, &text), INDEX, "-1");
  FAILS(rl_backward(x, NULL, 4), VALUE, "flags");
  FAILS(rl_tensor_set_grad(x, CALL("t", T(x))), RUNTIME, "must match");
  EXPECT(out == x);
}

static void* fail_elsewhere(void* unused) {
  EXPECT(rl_last_error()[0] == '\0' && rl_is_grad_enabled());
  FAILS(rl_call("elsewhere", NULL, 0, NULL), VALUE, "elsewhere");
  return unused;
}

static void threads(void) {
  pthread_t thread;
  rl_set_grad_enabled(0);
  FAILS(rl_call("at_home", NULL, 0, NULL), VALUE, "at_home");
  EXPECT(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0 && pthread_join(thread, NULL) == 0);
  EXPECT(strstr(rl_last_error(), "at_home") != NULL);
}

static rl_status fail_silently(void* context, const char* options, void** state, int64_t* rank, int64_t* size) {
  (void)context, (void)options, (void)state, (void)rank, (void)size;
  return 42;
}

static rl_status do_nothing(void* state, const char* key, rl_tensor* value, int64_t root) {
  (void)state, (void)key, (void)value, (void)root;
  return RL_OK;
}

static rl_status start_nothing(void* state, const char* key, rl_tensor* value, void** ticket) {
  (void)ticket;
  return do_nothing(state, key, value, 0);
}

static void registration(void) {
  rl_store_kind kind = {sizeof kind, NULL, fail_silently, NULL, do_nothing, NULL, NULL};
  rl_store* store;
  FAILS(rl_store_register("mute", &kind), VALUE, "pushpull");
  kind.pushpull = start_nothing;
  FAILS(rl_store_register("Mute", &kind), VALUE, "lower-case");
  FAILS(rl_store_register("mpi", &kind), VALUE, "built-in");
  FAILS(rl_store_register("pair", &kind), VALUE, "already");
  OK(rl_store_register("mute", &kind));
  kind.struct_size = 8;
  FAILS(rl_store_register("short", &kind), VALUE, "struct_size");
  FAILS(rl_store_create("mute", NULL, &store), RUNTIME, "create of the store 'mute' failed: its status is 42");
  FAILS(rl_store_create("other", NULL, &store), VALUE, "'local', 'mute', 'pair'");
}

extern int open_stores, open_tickets;

static void stores(void) {
  int ends[2], status;
  int64_t rank, size;
  char options[32];
  rl_store* store;
  rl_tensor* x;
  pid_t child = -1;
  EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && (child = fork()) >= 0);
  close(ends[child != 0]);
  sprintf(options, "%d %d", child == 0, ends[child == 0]);
  OK(rl_store_create("pair", options, &store));
  EXPECT(rl_store_place(store, &rank, &size) == RL_OK && rank == (child == 0) && size == 2);
  x = CALL("mul", T(one_to_six()), I(rank + 1));
  OK(rl_store_pushpull(store, "sum", x));
  HOLDS(x, 3, 6, 9, 12, 15, 18);
  x = CALL("add", T(one_to_six()), I(rank));
  OK(rl_store_broadcast(store, "copy", x, 1));
  HOLDS(x, 2, 3, 4, 5, 6, 7);
  FAILS(rl_store_broadcast(store, "copy", x, 2), VALUE, "no rank 2");
  FAILS(rl_store_pushpull(store, "sum", CALL("t", T(x))), RUNTIME, "contiguous");
  if (child != 0) {
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    FAILS(rl_store_pushpull(store, "sum", x), RUNTIME, "wait of the store 'pair' failed: the other rank has gone");
  }
  rl_store_release(store);
  EXPECT(open_stores == 0 && open_tickets == 0);

  OK(rl_store_create("local", NULL, &store));
  OK(rl_store_pushpull(store, "sum", x));
  HOLDS(x, 2, 3, 4, 5, 6, 7);
  rl_store_release(store);
}

#define ENTRY(check) {#check, check}

int main(int count, char** arguments) {
  const struct {
    const char* name;
    void (*run)(void);
  } checks[] = {ENTRY(tensors),  ENTRY(operators), ENTRY(gradients),    ENTRY(training), ENTRY(settings),
                ENTRY(refusals), ENTRY(threads),   ENTRY(registration), ENTRY(stores)};
  size_t i;
  for (i = 0; count == 2 && i < sizeof checks / sizeof *checks; ++i) {
    if (strcmp(arguments[1], checks[i].name) != 0) continue;
    checks[i].run();
    drain_to(0);
    return 0;
  }
  return 2;
}
