#include <vector>

#include "api/initialize.h"
#include "bindings/python.h"

namespace rushlight::python {
namespace {

std::vector<void (*)(nb::module_&)>& parts() {
  static std::vector<void (*)(nb::module_&)> functions;
  return functions;
}

void bind_all(nb::module_& module) {
  // Types and constants live as long as the process.
  nb::set_leak_warnings(false);
  api::initialize();
  bind_host(module);
  bind_size(module);
  bind_descriptors(module);
  bind_tensor(module);
  bind_operators(module);
  for (const auto bind : parts()) bind(module);
}

}  // namespace

Part::Part(void (*bind)(nb::module_& module)) { parts().push_back(bind); }

}  // namespace rushlight::python

NB_MODULE(_C, module) { rushlight::python::bind_all(module); }
