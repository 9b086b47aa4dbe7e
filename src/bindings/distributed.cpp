// Process groups, on which `rushlight.distributed` is built.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "core/host.h"
#include "distributed/mpi/engine.h"
#include "distributed/mpi/group.h"
#include "distributed/mpi/installation.h"
#include "distributed/mpi/launcher.h"

namespace rushlight::python {
namespace {

using distributed::ProcessGroup;
using distributed::ReduceOp;
using distributed::Seconds;
using distributed::Work;
using MpiGroup = distributed::mpi::Group;
using TensorVector = std::vector<Tensor>;

TensorList listed(const TensorVector& tensors) { return {tensors.data(), std::ssize(tensors)}; }

ReduceOp reduce_op(int number) {
  check<ErrorKind::Value>(number >= 0 && number <= static_cast<int>(ReduceOp::Xor), "there is no ReduceOp ", number);
  return static_cast<ReduceOp>(number);
}

void bind_work(nb::module_& module) {
  nb::class_<Work>(module, "_Work")
      .def("is_completed", &Work::is_completed)
      .def("source", &Work::source)
      .def(
          "wait",
          [](Work& self, std::optional<double> seconds) {
            self.wait(seconds ? std::optional(Seconds(*seconds)) : std::nullopt);
          },
          nb::arg("seconds") = nb::none());
}

void bind_process_group(nb::module_& module) {
  nb::class_<ProcessGroup>(module, "_ProcessGroup")
      .def("rank", &ProcessGroup::rank)
      .def("size", &ProcessGroup::size)
      .def("duplicate", &ProcessGroup::duplicate)
      .def("barrier", &ProcessGroup::barrier)
      .def("broadcast", &ProcessGroup::broadcast)
      .def("all_reduce",
           [](ProcessGroup& self, const Tensor& tensor, int op) { return self.all_reduce(tensor, reduce_op(op)); })
      .def("reduce", [](ProcessGroup& self, const Tensor& tensor, int op,
                        int root) { return self.reduce(tensor, reduce_op(op), root); })
      .def("reduce_scatter", [](ProcessGroup& self, const Tensor& output, const TensorVector& inputs,
                                int op) { return self.reduce_scatter(output, listed(inputs), reduce_op(op)); })
      .def("all_gather", [](ProcessGroup& self, const TensorVector& outputs,
                            const Tensor& input) { return self.all_gather(listed(outputs), input); })
      .def("gather", [](ProcessGroup& self, const TensorVector& outputs, const Tensor& input,
                        int root) { return self.gather(listed(outputs), input, root); })
      .def("scatter", [](ProcessGroup& self, const Tensor& output, const TensorVector& inputs,
                         int root) { return self.scatter(output, listed(inputs), root); })
      .def("all_to_all", [](ProcessGroup& self, const TensorVector& outputs,
                            const TensorVector& inputs) { return self.all_to_all(listed(outputs), listed(inputs)); })
      .def("send", &ProcessGroup::send)
      .def("receive", &ProcessGroup::receive, nb::arg("tensor"), nb::arg("source").none(), nb::arg("tag"));
}

void bind_mpi(nb::module_& module) {
  nb::class_<MpiGroup, ProcessGroup>(module, "_MpiGroup")
      .def("subgroup", [](MpiGroup& self, const std::vector<int>& ranks,
                          double seconds) { return self.subgroup(ranks, Seconds(seconds)); })
      .def("barrier_within", [](MpiGroup& self, double seconds) { return self.barrier_within(Seconds(seconds)); });
  module.def("_abort_job", distributed::mpi::abort_job);
  module.def("_abort_job_on_failure", distributed::mpi::abort_job_on_failure);
  module.def("_launching_program", distributed::mpi::launching_program);
  module.def("_find_mpi_library", [](const std::string& family, const std::vector<std::string>& prefixes) {
    return distributed::mpi::load_library(family, prefixes).library;
  });
  module.def("_share_cores", distributed::mpi::share_cores);
  module.def("_job_of_one", MpiGroup::alone);
  module.def("_join_mpi_job", [](uintptr_t loaded, double seconds) {
    return MpiGroup::join(reinterpret_cast<void*>(loaded), Seconds(seconds));
  });
  module.def("_leave_mpi_job", [] {
    const HostUnlocked unlocked;
    distributed::mpi::Engine::get().leave();
  });
}

const Part part([](nb::module_& module) {
  bind_work(module);
  bind_process_group(module);
  bind_mpi(module);
});

}  // namespace
}  // namespace rushlight::python
