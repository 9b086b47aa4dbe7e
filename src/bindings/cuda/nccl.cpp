// Process groups that also take tensors on a GPU.
#include <nanobind/stl/shared_ptr.h>

#include "bindings/casters.h"
#include "distributed/nccl/group.h"

namespace rushlight::python {
namespace {

const Part part([](nb::module_& extension) {
  nb::module_ module = extension.def_submodule("_cuda");
  using distributed::ProcessGroup;
  using distributed::nccl::Group;
  module.def("has_nccl", cuda::Communicator::is_available);
  module.def("with_nccl", [](std::shared_ptr<ProcessGroup> host) -> std::shared_ptr<ProcessGroup> {
    return std::make_shared<Group>(std::move(host));
  });
  module.def("settled_host",
             [](const ProcessGroup& group) { return dynamic_cast<const Group&>(group).settled_host(); });
});

}  // namespace
}  // namespace rushlight::python
