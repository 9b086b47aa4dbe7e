// Tensors, the typed functions, autograd and files.
#include <array>
#include <complex>
#include <sstream>
#include <system_error>
#include <thread>

#include "cases.h"

namespace cases {
namespace {

using indexing::Ellipsis;
using indexing::None;
using indexing::Slice;
using Sizes = std::vector<int64_t>;

const Case functions("functions", [](const StateDict& given) -> StateDict {
  const Tensor& x = given.at("x");
  const Tensor& y = given.at("y");
  const Tensor images = x.view({1, 1, 4, 6});
  const Tensor filters = y.narrow(1, 0, 2).reshape({2, 1, 2, 2});
  const auto [values, indices] = x.max(1, true);
  const Tensor changed = x.clone();
  changed += y;
  changed *= 2;
  changed.clamp_(-1, 1).relu_();
  return {
      {"arithmetic", (2 - x) * y / 3 + 1 / (-x.abs() - 1) + x % 0.7},
      {"logic", (((x < y) & (0.5 > x)) | ~(x >= 0)) ^ (x != y)},
      {"in place", changed},
      {"alpha", add(x, y, 2)},
      {"floor", div(x, y, "floor")},
      {"max", x.max()},
      {"max of two", max(x, y)},
      {"max values", values},
      {"max indices", indices},
      {"var of a dim", var(x, 1)},
      {"biased var", var(x, false)},
      {"sum", x.sum({0, 1}, true, kFloat64)},
      {"sections", tensor_split(x, 3)[0]},
      {"at indices", tensor_split(x, {3})[0]},
      {"split", split(x, {1, 3})[1]},
      {"where", where(x > 0, x, 0.5)},
      {"where method", x.where(y > 0, y)},
      {"upper bound", clamp(x, std::nullopt, 0.25)},
      {"conv", conv2d(images, filters)},
      {"padded conv", conv2d(images, filters, {}, 1, "same")},
      {"strided conv", conv2d(images, filters, {}, {1, 2}, 1)},
      {"norm", norm(x, "fro")},
      {"gelu", gelu(x, "tanh")},
      {"stack", stack({x, y}, -1)},
      {"einsum", einsum("ij,kj->ik", {x, y})},
      {"resized", interpolate(images, {8, 12}, "bilinear", false, false)},
      {"no dimensions", x[0][1].view({1}).view({})},
      {"half", x.to(kFloat16).matmul(y.to(kHalf).t())},
      {"bfloat16", x.to(kBFloat16)},
      {"arange", arange(1, 10, 3)},
      {"linspace", linspace(0, 1, 5, kFloat64)},
      {"full", full({2, 3}, true)},
      {"like", ones_like(x, kInt16)},
      {"literal", tensor({{1, 2.5}, {true, -4}})},
      {"integers", tensor({{1}, {2}})},
      {"by name", call("topk", {x, 2, keyword("dim", 0), keyword("largest", false)})[1]},
      {"list by name", call("sum", {x, Ints{1}, keyword("dtype", kFloat64)})[0]},
  };
});

const Case factorisations("factorisations", [](const StateDict& given) -> StateDict {
  const Tensor& x = given.at("x");
  return {
      {"singular values", linalg_svdvals(x)},
      {"relative tolerance", linalg_pinv(x, 0.5)},
      {"tolerance in a tensor", linalg_pinv(x, tensor(0.5))},
      {"absolute tolerance", linalg_pinv(x, 0.5, std::nullopt)},
  };
});

const Case keys("keys", [](const StateDict& given) -> StateDict {
  const Tensor& x = given.at("x");
  const Tensor written = x.clone();
  written[0] = 7;
  written[-1] = x[1];
  written.index_put_({Slice(), 2}, -1);
  written.index_put_({x > 1}, 0.5);
  written.index_put_({tensor({1, 2}), Slice(4)}, tensor({8.0, 9.0}));
  written.detach().t()[0][1] = 3;
  expect_error(ErrorKind::Runtime, "index_put_", [&] { written.index({x > 0}) = 0; });
  expect_error(ErrorKind::Runtime, "index_put_", [&] { written.index({Slice(), tensor({5, 0})}) = 0; });
  expect_error(ErrorKind::Runtime, "would be lost", [&] { written.t().flatten() = 0; });
  return {
      {"view", x.index({Slice(1, None, 2), None, Ellipsis, -1})},
      {"mask", x.index({x > 0})},
      {"positions", x.index({Slice(None, -1), tensor({5, 0})})},
      {"written", written},
  };
});

const Case memory("memory", [](const StateDict& /*given*/) -> StateDict {
  std::array<double, 6> values{1, 2, 3, 4, 5, 6};
  int releases = 0;
  Tensor column;
  {
    const Tensor borrowed = from_blob(values.data(), {3, 2}, {.strides = {1, 3}, .release = [&] { ++releases; }});
    expect(borrowed.dtype() == kFloat64 && !borrowed.is_contiguous() && borrowed.stride(-1) == 3);
    expect(borrowed.to_vector<int>() == std::vector{1, 4, 2, 5, 3, 6});
    column = borrowed.select(1, 1);
  }
  column.mul_(10);
  expect(releases == 0 && values[3] == 40 && column.data_ptr<double>() == &values[3]);
  column = Tensor();
  expect(releases == 1);
  from_blob(values.data(), 1) = 9;
  expect(values[0] == 9);

  const std::array<uint16_t, 2> halves{0x3c00, 0xc000};
  expect(from_blob(const_cast<uint16_t*>(halves.data()), 2, kFloat16).to_vector<float>() == std::vector{1.F, -2.F});
  expect_error(ErrorKind::Runtime, "read-only", [&] { from_blob(halves.data(), 2).zero_(); });

  const Tensor copied = tensor(std::vector<float>{1, 2}, requires_grad());
  expect(copied.requires_grad() && copied.is_leaf() && copied.sizes() == Sizes{2});
  expect(tensor(std::vector<int>()).numel() == 0 && tensor(3).dim() == 0);
  expect(tensor({true, false}).to_vector<bool>() == std::vector{true, false});
  expect(tensor(std::complex(1.0, -2.0)).item<std::complex<float>>() == std::complex(1.F, -2.F));
  expect(tensor(UINT64_MAX).item<uint64_t>() == UINT64_MAX && tensor(INT64_MIN + 1).item<int64_t>() == INT64_MIN + 1);
  expect(tensor(-2.7).item<int>() == -2);

  // A convolution's result has a hidden layout, which a pointer must never show.
  const Tensor maps = conv2d(ones({1, 1, 2, 2}), arange(32, kFloat32).view({32, 1, 1, 1}));
  expect(maps.const_data_ptr<float>()[3] == 0 && maps.const_data_ptr<float>()[4] == 1);

  const Tensor meta = zeros({1 << 20, 1 << 20}, dtype(kFloat16).device("meta"));
  expect(meta.matmul(meta).device() == kMeta && meta.options().dtype() == kFloat16 && meta.element_size() == 2);

  Tensor owner = ones(1);
  rl_tensor* handle = Tensor(owner).release();
  expect(Tensor::adopt(handle).is_same(owner));

  std::ostringstream printed;
  printed << tensor({{1, 2}}, kFloat16) << ' ' << kBFloat16 << ' ' << Device("cuda:1") << ' ' << Tensor();
  expect(printed.str() == "tensor([[1., 2.]], dtype=rushlight.float16) bfloat16 cuda:1 None");
  return {};
});

const Case refusals("refusals", [](const StateDict& given) -> StateDict {
  using enum ErrorKind;
  const Tensor& x = given.at("x");
  std::array<float, 4> values{};
  expect_error(Runtime, "matmul: ", [&] { x.matmul(x); });
  expect_error(Type, "undefined", [] { Tensor().sizes(); });
  expect_error(Type, "relu: ", [] { Tensor().relu(); });
  expect_error(Type, "add: ", [&] { x + Tensor(); });
  expect_error(Type, "cat: ", [&] { cat({x, Tensor()}); });
  expect_error(Value, "no operator named 'absent'", [&] { call("absent", {x}); });
  expect_error(Index, "out of", [&] { x[4]; });
  expect_error(Index, "out of range", [&] { x.stride(2); });
  expect_error(Index, "too many indices", [&] { x.index({0, 0, 0}); });
  expect_error(Value, "step", [&] { x.index({Slice(0, 1, 0)}); });
  expect_error(Type, "float32, but the pointer is to float64", [&] { x.data_ptr<double>(); });
  expect_error(Runtime, "no data", [&] { x.to(kMeta).data_ptr(); });
  expect_error(Runtime, "item: ", [&] { x.item(); });
  expect_error(Overflow, "does not fit", [] { tensor(300).item<uint8_t>(); });
  expect_error(Overflow, "does not fit", [] { tensor(-1).item<unsigned>(); });
  expect_error(Overflow, "does not fit", [] { (zeros({}) / 0).item<int>(); });
  expect_error(Value, "different shapes", [] { tensor({{1, 2}, {3}}); });
  expect_error(Runtime, "tensor: ", [] { tensor({300}, kUInt8); });
  expect_error(Value, "null", [] { from_blob(nullptr, {2}, kFloat32); });
  expect_error(Value, "strides", [&] { from_blob(values.data(), {2, 2}, {.strides = {1}}); });
  expect_error(Value, "aligned", [&] { from_blob(reinterpret_cast<char*>(values.data()) + 1, {2}, kFloat32); });
  expect_error(Runtime, "negative", [&] { from_blob(values.data(), {-1}); });
  expect_error(Runtime, "Device: ", [] { Device("abacus"); });
  expect_error(OutOfMemory, "empty: ", [] { empty({1 << 30, 1 << 20}); });
#ifndef WITHOUT_LAPACK
  expect_error(LinAlg, "singular", [] { linalg_inv(zeros({2, 2})); });
#endif
  expect_error(Runtime, "backward: ", [&] { x.backward(); });
  expect_error(Runtime, "init_process_group", [] { distributed::barrier(); });
  return {};
});

/// `factor * x^3`, and `exp(x)`.
struct CubeAndExp : autograd::Function<CubeAndExp> {
  static Tensors forward(autograd::AutogradContext* context, double factor, const Tensor& x) {
    expect(!is_grad_enabled() && !context->needs_input_grad(0));
    const Tensor power = x.exp();
    context->save_for_backward({x, power});
    context->saved_data["factor"] = factor;
    return {factor * x.pow(3), power};
  }
  static Tensors backward(autograd::AutogradContext* context, const Tensors& grads) {
    const Tensors& saved = context->get_saved_variables();
    return {Tensor(), grads[0] * 3 * context->saved_data["factor"] * saved[0].square() + grads[1] * saved[1]};
  }
};

struct ReversedGradient : autograd::Function<ReversedGradient> {
  static Tensor forward(autograd::AutogradContext* /*context*/, const Tensor& x, bool changes = false) {
    return changes ? x.add_(1) : x;
  }
  static Tensors backward(autograd::AutogradContext* /*context*/, const Tensors& grads) { return {-grads[0]}; }
};

const Case gradients("gradients", [](const StateDict& given) -> StateDict {
  using enum ErrorKind;
  const Tensor x = given.at("x").requires_grad_();
  const Tensor y = given.at("y").requires_grad_();
  const Tensors parts = CubeAndExp::apply(0.5, x);
  const Tensor first = autograd::grad({(parts[0] * parts[1]).sum()}, {x}, {.create_graph = true})[0];
  const Tensor second = autograd::grad({first}, {x}, {.grad_outputs = {y}})[0];
  expect(!x.grad().defined());

  const Tensor product = ReversedGradient::apply(x) * y;
  product.retain_grad();
  product.square().sum().backward();
  const Tensor retained = product.grad().clone();
  expect(x.is_leaf());
  expect_error(Runtime, "second time", [&] { product.sum().backward(); });
  expect_error(Runtime, "allow_unused", [&] { autograd::grad({x.sum()}, {y}); });
  expect(!autograd::grad({x.sum()}, {y}, {.allow_unused = true})[0].defined());
  expect_error(Runtime, "changed its argument 0", [&] { ReversedGradient::apply(x * 1, true); });
  expect_error(Runtime, "each of its 2 arguments", [&] { ReversedGradient::apply(x, false).sum().backward(); });
  expect_error(Runtime, "inplace", [&] { CubeAndExp::apply(1.0, x)[1].mul_(2).sum().backward(); });
  {
    const NoGradGuard no_grad;
    expect(!(x * 2).requires_grad() && !ReversedGradient::apply(x).requires_grad());
  }
  expect(is_grad_enabled());
  return {{"first", first}, {"second", second}, {"x", x.grad()}, {"y", y.grad()}, {"product", retained}};
});

const Case files("files", [](const StateDict& given) -> StateDict {
  expect_error(ErrorKind::Value, "UTF-8", [] { safetensors::save_file({{"\xff", ones(1)}}, "never"); });
  expect_error(ErrorKind::Value, "UTF-8", [] { safetensors::save_file({}, "never", {{"key", "\xff"}}); });
  safetensors::save_file(given, "kept", {{"note", "old"}});
  expect_error(ErrorKind::Value, "save_file: ", [] { safetensors::save_file({{"a", ones(1, kMeta)}}, "kept"); });
  expect(safetensors::read_metadata("kept").at("note") == "old");
  expect_error(ErrorKind::Runtime, "holds no graph", [] { graph::load("kept"); });
  try {
    safetensors::load_file("absent");
    expect(false);
  } catch (const std::system_error& error) {
    expect(error.code() == std::errc::no_such_file_or_directory);
  }
  return safetensors::load_file("kept");
});

const Case saved_graph("graph", [](const StateDict& given) -> StateDict {
  const graph::Graph model = graph::load("model.safetensors");
  const graph::Input input = model.inputs().at(0);
  expect(model.inputs().size() == 1 && input.name == "input" && input.sizes == Sizes{-1, 3, 8, 8});
  const Tensor images = given.at("images").to(input.dtype);
  expect_error(ErrorKind::Type, "takes 1 inputs", [&] { model.run({images, images}); });
  Tensor other;
  std::thread thread([&] { other = model.run_named({{"input", images}})[0]; });
  const Tensor output = model.run({images})[0];
  thread.join();
  expect(equal(output, other));
  return {{"output", output}};
});

}  // namespace
}  // namespace cases
