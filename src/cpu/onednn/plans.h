// What every use of a oneDNN primitive needs. Include this only where RUSHLIGHT_ONEDNN is defined.
#pragma once

#include <omp.h>

#include <algorithm>
#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "core/threads.h"

namespace rushlight::cpu::onednn {

using Descriptor = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

/// oneDNN asks OpenMP how many threads to use, and leaves work undone if fewer then start, so it is told only of those
/// that will. The settings are put back, as other libraries may share the runtime.
class OurThreads {
 public:
  OurThreads() {
    omp_set_dynamic(0);
    omp_set_num_threads(omp_get_max_active_levels() > 0 ? std::min(available_threads(), omp_get_thread_limit()) : 1);
  }
  OurThreads(const OurThreads&) = delete;
  OurThreads& operator=(const OurThreads&) = delete;
  ~OurThreads() {
    omp_set_num_threads(previous_);
    omp_set_dynamic(was_dynamic_);
  }

 private:
  int previous_ = omp_get_max_threads();
  int was_dynamic_ = omp_get_dynamic();
};

inline const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

inline dnnl::memory wrap(const Descriptor& descriptor, const void* data) {
  return {descriptor, engine(), const_cast<void*>(data)};
}

inline dnnl::primitive_attr with_our_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// Whether the library may use these instructions. Its names for instruction sets are masks.
inline bool has_instructions(dnnl::cpu_isa isa) {
  const auto needed = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

/// The library's reference code is far slower than ours.
inline bool is_usable(const dnnl::primitive_desc& description) {
  return description && !std::string_view(description.impl_info_str()).starts_with("ref");
}

/// Making a plan takes up to a millisecond, so each thread keeps those that it used most recently. `arguments` are both
/// the constructor's and the key. Call this with `OurThreads` in force.
template <class Plan, class... Arguments>
const Plan& plan_for(const Arguments&... arguments) {
  constexpr size_t kMostPlans = 1024;
  struct Entry {
    Plan plan;
    uint64_t last_use;
  };
  static thread_local std::map<std::tuple<Arguments..., int>, Entry> plans;
  static thread_local uint64_t clock = 0;
  const std::tuple key{arguments..., omp_get_max_threads()};
  auto found = plans.find(key);
  if (found == plans.end()) {
    if (plans.size() >= kMostPlans)
      plans.erase(std::ranges::min_element(plans, {}, [](const auto& entry) { return entry.second.last_use; }));
    found = plans.emplace(key, Entry{Plan(arguments...), 0}).first;
  }
  found->second.last_use = ++clock;
  return found->second.plan;
}

/// Calls the plan's `run(job)`, if it `exists()`.
template <class Plan, class Job, class... Arguments>
bool try_plan(const Job& job, const Arguments&... arguments) {
  const OurThreads threads;
  const Plan& plan = plan_for<Plan>(arguments...);
  if (plan.exists()) plan.run(job);
  return plan.exists();
}

}  // namespace rushlight::cpu::onednn
