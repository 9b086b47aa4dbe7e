// The Python class of random number generators.
#include "core/generator.h"

#include <cstring>

#include "bindings/casters.h"
#include "core/device_backend.h"
#include "dispatch/backlog.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

using State = std::array<uint64_t, 2>;  // the seed and the position
constexpr int64_t kStateBytes = sizeof(State);

void construct(Generator* self, nb::handle device) {
  const std::optional<Device> place = device.is_none() ? Device() : as_device(device);
  check<ErrorKind::Type>(place.has_value(), "Generator: expected a device, but got ", class_name(device));
  check(place->type != DeviceType::Meta, "Generator: the device ", *place, " has no generator");
  new (self) Generator(Generator::kDefaultSeed, resolve(*place));
}

/// A negative seed stands for the unsigned one with the same bits.
Generator& manual_seed(Generator& self, nb::handle seed) {
  check(PyIndex_Check(seed.ptr()) != 0, "manual_seed: expected an int, but got ", class_name(seed));
  const nb::object number = owned(PyNumber_Index(seed.ptr()));
  uint64_t as_unsigned = 0;
  int64_t as_signed = 0;
  const bool is_unsigned = nb::try_cast(number, as_unsigned);
  if (!is_unsigned && !nb::try_cast(number, as_signed)) {
    fail<ErrorKind::Value>("manual_seed: the seed ", nb::str(number).c_str(), " does not fit in 64 bits");
  }
  pay_backlog();
  self.reset(is_unsigned ? as_unsigned : static_cast<uint64_t>(as_signed));
  return self;
}

uint64_t reseed(Generator& self) {
  pay_backlog();
  self.reset(Generator::unpredictable_seed());
  return self.seed();
}

Tensor get_state(const Generator& self) {
  pay_backlog();
  const State state{self.seed(), self.position()};
  Tensor bytes = Tensor::empty({kStateBytes}, DType::UInt8);
  std::memcpy(bytes.data(), state.data(), kStateBytes);
  return bytes;
}

Generator& set_state(Generator& self, const Tensor& bytes) {
  check<ErrorKind::Type>(bytes.dtype() == DType::UInt8 && bytes.device().type == DeviceType::CPU,
                         "set_state: expected a uint8 tensor on the CPU, but got ", bytes.dtype(), " on ",
                         bytes.device());
  check(bytes.numel() == kStateBytes, "set_state: expected the ", kStateBytes, " bytes that get_state gives, but got ",
        bytes.numel(), ". PyTorch's states belong to another algorithm.");
  State state;
  std::memcpy(state.data(), ops::contiguous(bytes).data(), kStateBytes);
  pay_backlog();
  self.reset(state[0], state[1]);
  return self;
}

const Part part([](nb::module_& module) {
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Generator>(module, "Generator", "A stream of random numbers, for the `generator` argument of operators.")
      .def("__init__", construct, nb::arg("device") = nb::none())
      .def("manual_seed", manual_seed, kSelf, nb::arg("seed"),
           "Starts the stream of this seed, and returns the generator.")
      .def("seed", reseed, "Starts the stream of an unpredictable seed, and returns that.")
      .def("initial_seed", &Generator::seed, "The seed of the current stream.")
      .def("get_state", get_state, "The seed and the place in its stream, as a tensor of bytes.")
      .def("set_state", set_state, kSelf, nb::arg("new_state"), "Returns to a state that get_state gave.")
      .def_prop_ro("device", [](const Generator& self) { return to_python(self.device()); })
      .def("__getstate__",
           [](const Generator& self) {
             pay_backlog();
             const nb::tuple state = nb::make_tuple(self.seed(), self.position());
             return self.device() == Device() ? nb::object(state) : state + nb::make_tuple(text(self.device()));
           })
      .def("__setstate__", [](Generator* self, const nb::tuple& state) {
        check<ErrorKind::Value>(state.size() >= 2, "a pickled generator needs a seed and a position");
        const Device device = state.size() > 2 ? Device::parse(nb::cast<std::string>(state[2])) : Device();
        const State numbers{nb::cast<uint64_t>(state[0]), nb::cast<uint64_t>(state[1])};
        new (self) Generator(Generator::kDefaultSeed, device);
        self->reset(numbers[0], numbers[1]);
      });
  module.attr("default_generator") = nb::cast(&Generator::standard(), nb::rv_policy::reference);
});

}  // namespace
}  // namespace rushlight::python
