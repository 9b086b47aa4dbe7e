// A library with one operator, the periodic activation x + sin²(frequency x) / frequency. From Python:
//
//     rushlight.ops.load_library("libsnake.so")
//     rushlight.ops.example.snake(x, frequency=2)
#include <rushlight/rushlight.h>

#include <cmath>

namespace rl = rushlight;
using Tensors = std::vector<rl::Tensor>;

namespace {

std::vector<rl::TensorSpec> shape(const rl::Arguments& arguments) {
  const rl::Tensor input = arguments.tensor("input");
  if (input.dtype() != rl::kFloat32 && input.dtype() != rl::kFloat64)
    throw rl::Error("expected float32 or float64", rl::ErrorKind::Type);
  if (arguments.scalar("frequency").to<double>() == 0)
    throw rl::Error("the frequency cannot be 0", rl::ErrorKind::Value);
  return {input};
}

template <class T>
void fill(const rl::Tensor& result, const rl::Tensor& input, T frequency) {
  const T* x = input.const_data_ptr<T>();
  T* y = result.data_ptr<T>();
  for (int64_t i = 0, count = input.numel(); i < count; ++i) {
    const T sine = std::sin(frequency * x[i]);
    y[i] = x[i] + sine * sine / frequency;
  }
}

void kernel(const rl::Arguments& arguments, const Tensors& results) {
  const rl::Scalar frequency = arguments.scalar("frequency");
  if (results[0].dtype() == rl::kFloat32) {
    fill(results[0], arguments.tensor("input"), frequency.to<float>());
  } else {
    fill(results[0], arguments.tensor("input"), frequency.to<double>());
  }
}

Tensors gradient(const rl::Arguments& arguments, const Tensors& /*results*/, const Tensors& grads) {
  const auto frequency = arguments.scalar("frequency").to<double>();
  return {grads[0] * (1 + rl::sin(2 * frequency * arguments.tensor("input")))};
}

}  // namespace

void rushlight_define_operators() {
  rl::define_operator({
      .signature = "example::snake(Tensor input, float frequency=1)",
      .doc = "input + sin(frequency * input)^2 / frequency.",
      .shape = shape,
      .cpu = kernel,
      .gradient = gradient,
  });
}
