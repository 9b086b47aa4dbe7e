#include "rushlight/optim.h"

#include <algorithm>
#include <unordered_set>

#include "api/cpp/bridge.h"
#include "dispatch/modes.h"
#include "ops/optimizers.h"
#include "rushlight/operators.h"

namespace rushlight::v1::optim {
namespace {

using api::guarded;
using api::inward;
using rushlight::ErrorKind;

constexpr const char* kMomentum = "momentum_buffer";
constexpr const char* kStep = "step";
constexpr const char* kPeak = "max_exp_avg_sq";
const std::vector<std::string>& adam_state_names() {
  static const std::vector<std::string> names{"exp_avg", "exp_avg_sq", kPeak, kStep};
  return names;
}

void check_not_negative(const char* name, double value) {
  check<ErrorKind::Value>(value >= 0, name, " cannot be ", value);
}

void validate(const SGDOptions& options) {
  check_not_negative("lr", options.lr);
  check_not_negative("momentum", options.momentum);
  check_not_negative("weight_decay", options.weight_decay);
  check<ErrorKind::Value>(!options.nesterov || (options.momentum > 0 && options.dampening == 0),
                          "Nesterov's method needs momentum and no dampening, but got ", options.momentum, " and ",
                          options.dampening);
}

void validate(const AdamOptions& options) {
  check_not_negative("lr", options.lr);
  check_not_negative("eps", options.eps);
  check_not_negative("weight_decay", options.weight_decay);
  for (const double beta : {options.betas.first, options.betas.second})
    check<ErrorKind::Value>(beta >= 0 && beta < 1, "each of betas must be from 0 up to 1, but got ", beta);
}

AdamOptions as_adam(const AdamWOptions& options) {
  return {options.lr, options.betas, options.eps, options.weight_decay, options.amsgrad, options.maximize};
}

void step_adam(const std::vector<Tensor>& parameters, FunctionRef<StateDict&(size_t)> state_of,
               const AdamOptions& options, bool is_decoupled) {
  validate(options);
  const GradMode no_grad(false);
  Tensors stepped;
  Tensors grads;
  std::array<Tensors, 4> lists;  // in the order of the names
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].grad().defined()) continue;
    stepped.push_back(inward(parameters[i]));
    grads.push_back(inward(parameters[i].grad()));
    StateDict& state = state_of(i);
    const auto blank = [&] { return zeros_like(parameters[i]); };
    if (state.empty()) state = {{"exp_avg", blank()}, {"exp_avg_sq", blank()}, {kStep, zeros({}, kFloat32)}};
    if (options.amsgrad && !state.contains(kPeak)) state.emplace(kPeak, blank());
    for (size_t list = 0; list < lists.size(); ++list) {
      const std::string& name = adam_state_names()[list];
      if (name == kPeak && !options.amsgrad) continue;
      check(state.contains(name), "the state that was loaded lacks '", i, ".", name, "'");
      lists[list].push_back(inward(state.at(name)));
    }
  }
  if (stepped.empty()) return;
  ops::adam_step.results(stepped, grads, lists[0], lists[1], lists[2], lists[3], options.lr, options.betas.first,
                         options.betas.second, options.eps, options.weight_decay, is_decoupled, options.maximize);
}

}  // namespace

Optimizer::Optimizer(std::vector<Tensor> parameters, std::vector<std::string> state_names)
    : parameters_(std::move(parameters)), state_names_(std::move(state_names)), states_(parameters_.size()) {
  guarded("Optimizer", [&] {
    check<ErrorKind::Value>(!parameters_.empty(), "the list of parameters is empty");
    std::unordered_set<const rl_tensor*> seen;
    for (const Tensor& parameter : parameters_) {
      const size_t position = seen.size();
      check<ErrorKind::Value>(parameter.defined() && parameter.is_leaf(), "parameter ", position,
                              " is undefined, or was computed from others");
      check<ErrorKind::Value>(seen.insert(parameter.handle()).second, "parameter ", position, " is listed twice");
    }
  });
}

Optimizer::~Optimizer() = default;

void Optimizer::zero_grad() {
  for (const Tensor& parameter : parameters_) parameter.set_grad({});
}

StateDict Optimizer::state_dict() const {
  StateDict all;
  for (size_t i = 0; i < states_.size(); ++i) {
    for (const auto& [name, tensor] : states_[i]) {
      if (tensor.defined()) all[text(i, ".", name)] = tensor;
    }
  }
  return all;
}

void Optimizer::load_state_dict(const StateDict& state) {
  guarded("load_state_dict", [&] {
    const GradMode no_grad(false);
    StateDict left = state;
    std::vector<StateDict> loaded(parameters_.size());
    for (size_t i = 0; i < loaded.size(); ++i) {
      for (const std::string& name : state_names_) {
        const auto entry = left.extract(text(i, ".", name));
        if (entry.empty()) continue;
        const Tensor own = name == kStep ? empty({}, kFloat32) : empty_like(parameters_[i]);
        check(entry.mapped().sizes() == own.sizes(), "'", entry.key(), "' must have the shape ", inward(own.sizes()),
              ", but has ", inward(entry.mapped().sizes()));
        loaded[i][name] = own.copy_(entry.mapped());
      }
    }
    if (!left.empty()) fail("this optimizer has no state '", left.begin()->first, "'");
    states_ = std::move(loaded);
  });
}

SGD::SGD(std::vector<Tensor> parameters, SGDOptions settings)
    : Optimizer(std::move(parameters), {kMomentum}), options(settings) {
  guarded("SGD", [&] { validate(options); });
}

void SGD::step() {
  guarded("SGD", [&] {
    validate(options);
    const GradMode no_grad(false);
    Tensors stepped;
    Tensors grads;
    Tensors buffers;
    Dims fresh;
    std::vector<size_t> positions;
    for (size_t i = 0; i < parameters().size(); ++i) {
      const Tensor& parameter = parameters()[i];
      if (!parameter.grad().defined()) continue;
      positions.push_back(i);
      stepped.push_back(inward(parameter));
      grads.push_back(inward(parameter.grad()));
      if (options.momentum == 0) continue;
      const Tensor& kept = state_of(i)[kMomentum];
      if (!kept.defined()) fresh.push_back(buffers.size());
      buffers.push_back(inward(kept.defined() ? kept : empty_like(parameter)));
    }
    if (stepped.empty()) return;
    ops::sgd_step.results(stepped, grads, buffers, fresh, options.lr, options.momentum, options.dampening,
                          options.weight_decay, options.nesterov, options.maximize);
    // Only now: had the operator raised, these would hold no values.
    for (const int64_t entry : fresh) state_of(positions[entry])[kMomentum] = api::outward(buffers[entry]);
  });
}

Adam::Adam(std::vector<Tensor> parameters, AdamOptions settings)
    : Optimizer(std::move(parameters), adam_state_names()), options(std::move(settings)) {
  guarded("Adam", [&] { validate(options); });
}

void Adam::step() {
  guarded("Adam",
          [&] { step_adam(parameters(), [this](size_t i) -> StateDict& { return state_of(i); }, options, false); });
}

AdamW::AdamW(std::vector<Tensor> parameters, AdamWOptions settings)
    : Optimizer(std::move(parameters), adam_state_names()), options(std::move(settings)) {
  guarded("AdamW", [&] { validate(as_adam(options)); });
}

void AdamW::step() {
  guarded("AdamW", [&] {
    step_adam(parameters(), [this](size_t i) -> StateDict& { return state_of(i); }, as_adam(options), true);
  });
}

}  // namespace rushlight::v1::optim
