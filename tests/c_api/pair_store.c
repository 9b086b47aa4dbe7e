/* A gradient store for two ranks at the ends of a socket, as an outside library would supply one. Loading it registers
 * the name "pair". Its options are the rank and the socket's descriptor, as in "0 5". */
#define _POSIX_C_SOURCE 200809L

#include <rushlight/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#define TRY(call)                       \
  do {                                  \
    const rl_status status = (call);    \
    if (status != RL_OK) return status; \
  } while (0)

typedef struct {
  int rank;
  int socket;
} Pair;

/* For the tests to read. */
int open_stores = 0;
int open_tickets = 0;
int issued_tickets = 0;

static rl_status transfer(const Pair* pair, rl_tensor* tensor, int sends) {
  void* data;
  int64_t bytes, done = 0;
  TRY(rl_tensor_data(tensor, &data));
  TRY(rl_tensor_nbytes(tensor, &bytes));
  while (done < bytes) {
    char* next = (char*)data + done;
    const size_t left = (size_t)(bytes - done);
    const ssize_t moved = sends ? send(pair->socket, next, left, MSG_NOSIGNAL) : recv(pair->socket, next, left, 0);
    if (moved <= 0) return rl_fail(RL_ERROR_RUNTIME, "the other rank has gone");
    done += moved;
  }
  return RL_OK;
}

static rl_status add_up(const Pair* pair, rl_tensor* value) {
  rl_argument terms[2];
  rl_tensor* theirs;
  rl_status status;
  terms[0] = rl_arg_tensor(value);
  TRY(rl_call("empty_like", terms, 1, &theirs));
  terms[1] = rl_arg_tensor(theirs);
  status = transfer(pair, pair->rank == 0 ? value : theirs, pair->rank == 0);
  if (status == RL_OK) status = transfer(pair, pair->rank == 1 ? value : theirs, pair->rank == 1);
  if (status == RL_OK) status = rl_call("add_", terms, 2, NULL);
  rl_tensor_release(theirs);
  return status;
}

static rl_status create(void* context, const char* options, void** state, int64_t* rank, int64_t* size) {
  Pair pair;
  if (sscanf(options, "%d %d", &pair.rank, &pair.socket) != 2)
    return rl_fail(RL_ERROR_VALUE, "the options must be a rank and a descriptor");
  if ((*state = malloc(sizeof pair)) == NULL) return RL_ERROR_OUT_OF_MEMORY;
  *(Pair*)*state = pair;
  *rank = pair.rank;
  *size = 2;
  ++*(int*)context;
  return RL_OK;
}

static void destroy(void* state) {
  free(state);
  --open_stores;
}

static rl_status broadcast(void* state, const char* key, rl_tensor* value, int64_t root) {
  (void)key;
  return transfer(state, value, ((Pair*)state)->rank == root);
}

/* Integers are added at once, and the rest only when someone waits, so that both ways are tried. */
static rl_status pushpull(void* state, const char* key, rl_tensor* value, void** ticket) {
  rl_dtype dtype;
  (void)key;
  TRY(rl_tensor_dtype(value, &dtype));
  if (dtype == RL_INT64) return add_up(state, value);
  *ticket = value;
  ++open_tickets;
  ++issued_tickets;
  return RL_OK;
}

static rl_status finish(void* state, void* ticket) {
  --open_tickets;
  return add_up(state, ticket);
}

__attribute__((constructor)) static void register_store(void) {
  const rl_store_kind kind = {sizeof kind, &open_stores, create, destroy, broadcast, pushpull, finish};
  if (rl_store_register("pair", &kind) != RL_OK) fprintf(stderr, "%s\n", rl_last_error());
}
