#include "api/c/boundary.h"
#include "core/threads.h"

using namespace rushlight;
using namespace rushlight::api::c;

int32_t rl_api_version() { return RL_API_VERSION; }

const char* rl_version() { return RUSHLIGHT_VERSION; }

rl_status rl_manual_seed(uint64_t seed) {
  return guarded(__func__, [&] { api::manual_seed(seed); });
}

rl_status rl_get_num_threads(int64_t* count) {
  return guarded(__func__, [&] { required(count, "count") = thread_count(); });
}

rl_status rl_set_num_threads(int64_t count) {
  return guarded(__func__, [&] { set_thread_count(count); });
}
