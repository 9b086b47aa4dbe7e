// For tests of the compiler, its cache and the emulator: a kernel from source, whose parameter is one address.
#include <nanobind/stl/string.h>

#include "bindings/casters.h"
#include "cuda/jit/compiler.h"
#include "cuda/jit/kernel.h"
#include "cuda/runtime/device.h"

namespace rushlight::python {
namespace {

void launch_source(const std::string& source, int64_t blocks, int64_t threads, const Tensor& tensor) {
  check(tensor.device().type == DeviceType::CUDA, "expected a tensor on a GPU, but it is on ", tensor.device());
  const cuda::DeviceScope scope(tensor.device().index);
  cuda::Key key("test");
  for (const char letter : source) key.add(letter);
  const cuda::DeviceKernel kernel(key, [&] { return cuda::DeviceKernel::Source{"test", source}; });
  kernel.launch({blocks}, {threads}, tensor.storage().address() + tensor.offset() * tensor.itemsize());
}

const Part part([](nb::module_& extension) {
  extension.def_submodule("_cuda")
      .def("launch_source", launch_source)
      .def("compile_source", [](int architecture, const std::string& source) {
        const std::string image = cuda::compile_for(architecture, source, "test");
        return nb::bytes(image.data(), image.size());
      });
});

}  // namespace
}  // namespace rushlight::python
