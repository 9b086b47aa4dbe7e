// Operators of the user's own, beyond the one in the examples.
#include "cases.h"

namespace cases {
namespace {

using Specs = std::vector<TensorSpec>;

/// The exponential of a weighted sum, and how many elements of that are above 1.
const OperatorDefinition kBlend{
    .signature = "test::blend(Tensor[] terms, int[] weights, Tensor? shift=None) -> (power, count)",
    .shape = [](const Arguments& arguments) { return Specs{arguments.tensors("terms").at(0), {{}, kInt64}}; },
    .cpu =
        [](const Arguments& arguments, const Tensors& results) {
          const Tensors terms = arguments.tensors("terms");
          results[0].zero_();
          for (size_t i = 0; i < terms.size(); ++i) {
            expect(terms[i].is_contiguous() && !terms[i].requires_grad());
            results[0].add_(terms[i], arguments.ints("weights").at(i));
          }
          if (!arguments.is_none("shift")) results[0].add_(arguments.tensor("shift"));
          results[1].copy_((results[0].exp_() > 1).sum());
        },
    .saves = "power",
    .gradient =
        [](const Arguments& arguments, const Tensors& results, const Tensors& grads) {
          Tensors gradients;
          for (const int64_t weight : arguments.ints("weights")) gradients.push_back(grads[0] * results[0] * weight);
          gradients.push_back(grads[0] * results[0]);
          return gradients;
        },
};

const Case own_operators("operators", [](const StateDict& given) -> StateDict {
  define_operator(kBlend);
  define_operator({
      .signature = "test::fold(Tensor input, str how, *, dtype dtype)",
      .composite =
          [](const Arguments& arguments) {
            return call(arguments.string("how"), {arguments.tensor("input").to(arguments.dtype("dtype"))});
          },
  });
  define_operator({
      .signature = "test::scale(Tensor input, float factor=2) -> Tensor",
      .composite =
          [](const Arguments& arguments) { return Tensors{arguments.tensor("input") * arguments.scalar("factor")}; },
  });
  const Tensor x = given.at("x").requires_grad_();
  const Tensor y = given.at("y").requires_grad_();
  const Tensors results = call("test::blend", {Tensors{x.t(), y.t()}, Ints{1, -2}, y[0][0]});
  const Tensor total = call("test::fold", {results[0], "mean", keyword("dtype", kFloat64)})[0];
  const Tensor first = autograd::grad({total}, {y}, {.create_graph = true})[0];
  first.square().sum().backward();
  expect(call("test::blend", {Tensors{x.to(kMeta)}, 1})[0].device() == kMeta);
  expect(call("test::blend", {Tensors{x.narrow(0, 0, 0)}, 1})[1].item<int>() == 0);
  return {
      {"power", results[0]}, {"count", results[1]}, {"total", total},
      {"first", first},      {"second", x.grad()},  {"scaled", call("test::scale", {arange(3)})[0]},
  };
});

const Case bad_operators("bad operators", [](const StateDict& given) -> StateDict {
  using enum ErrorKind;
  const Tensor x = given.at("x").requires_grad_();
  const auto same = [](const Arguments& arguments) { return Tensors{arguments.tensor("x")}; };
  const auto like = [](const Arguments& arguments) { return Specs{arguments.tensor("x")}; };
  const auto zero = [](const Arguments& /*arguments*/, const Tensors& results) { results[0].zero_(); };
  const auto none = [](const Arguments&, const Tensors&, const Tensors&) { return Tensors(); };
  const auto composite = [&](const char* signature) { define_operator({.signature = signature, .composite = same}); };

  expect_error(Value, "namespace::operator", [&] { composite("relu(Tensor x)"); });
  expect_error(Runtime, "no parameter list", [&] { composite("test::a"); });
  expect_error(Runtime, "unknown type", [&] { composite("test::a(Matrix x)"); });
  expect_error(Runtime, "a type and a name", [&] { composite("test::a(Tensor =)"); });
  expect_error(Value, "cannot have the type", [&] { composite("test::a(Tensor! x)"); });
  expect_error(Value, "two parameters", [&] { composite("test::a(Tensor x, int x)"); });
  expect_error(Value, "both shape and cpu", [&] { define_operator({.signature = "test::a(Tensor x)", .cpu = zero}); });
  expect_error(Value, "never run",
               [&] { define_operator({.signature = "test::a(Tensor x)", .gradient = none, .composite = same}); });
  expect_error(Runtime, "unknown name 'y'",
               [&] { define_operator({.signature = "test::a(Tensor x)", .shape = like, .cpu = zero, .saves = "y"}); });

  composite("test::a(Tensor x) -> (one, two)");
  expect_error(Value, "already defined", [&] { composite("test::a(Tensor x)"); });
  expect_error(Runtime, "2 results, but composite gave 1", [&] { call("test::a", {x}); });
  composite("test::b(Tensor input)");
  expect_error(Value, "no parameter 'x'", [&] { call("test::b", {x}); });
  define_operator({.signature = "test::c(Tensor x)", .shape = like, .cpu = zero});
  expect_error(NotImplemented, "derivative of test::c", [&] { call("test::c", {x})[0].sum().backward(); });
  define_operator({.signature = "test::d(Tensor x)", .shape = like, .cpu = zero, .gradient = none});
  expect_error(Runtime, "must return 1 tensors", [&] { call("test::d", {x})[0].sum().backward(); });
  define_operator({.signature = "test::e(Tensor x)",
                   .shape = like,
                   .cpu = [](const Arguments& arguments, const Tensors&) { arguments.tensor("x").zero_(); }});
  expect_error(Runtime, "read-only", [&] { call("test::e", {x}); });
  expect(is_grad_enabled());
  return {};
});

}  // namespace
}  // namespace cases
