#include "rushlight/nn/module.h"

#include <algorithm>
#include <unordered_set>

#include "api/cpp/bridge.h"
#include "dispatch/history.h"
#include "rushlight/autograd.h"

namespace rushlight::v1::nn {
namespace {

using api::inward;

NamedTensors without_repeats(NamedTensors tensors) {
  std::unordered_set<const rl_tensor*> seen;
  std::erase_if(tensors, [&](const auto& entry) { return !seen.insert(entry.second.handle()).second; });
  return tensors;
}

std::vector<Tensor> without_names(const NamedTensors& named) {
  std::vector<Tensor> tensors;
  for (const auto& [name, tensor] : named) tensors.push_back(tensor);
  return tensors;
}

void convert_in_place(const Tensor& tensor, std::optional<Device> device, std::optional<DType> dtype) {
  const Tensor converted = tensor.to(device, tensor.is_floating_point() ? dtype : std::nullopt);
  if (!converted.is_same(tensor)) api::guarded("to", [&] { set_data(inward(tensor), inward(converted)); });
}

}  // namespace

Module::~Module() = default;

void Module::collect(NamedTensors Module::* members, const std::string& prefix, NamedTensors& found) const {
  for (const auto& [name, tensor] : this->*members) found.emplace_back(prefix + name, tensor);
  for (const auto& [name, child] : children_) child->collect(members, prefix + name + ".", found);
}

NamedTensors Module::all(NamedTensors Module::* members) const {
  NamedTensors found;
  collect(members, "", found);
  return found;
}

NamedTensors Module::named_parameters() const { return without_repeats(all(&Module::parameters_)); }
NamedTensors Module::named_buffers() const { return without_repeats(all(&Module::buffers_)); }
std::vector<Tensor> Module::parameters() const { return without_names(named_parameters()); }
std::vector<Tensor> Module::buffers() const { return without_names(named_buffers()); }

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto members : {&Module::parameters_, &Module::buffers_}) {
    for (const auto& [name, tensor] : all(members)) state[name] = tensor.detach();
  }
  return state;
}

void Module::load_state_dict(const StateDict& state, bool strict) {
  const StateDict own = state_dict();
  std::string faults;
  for (const auto& [name, tensor] : own) {
    const auto given = state.find(name);
    if (given == state.end() || !given->second.defined()) {
      // Older checkpoints do not count a batch norm's batches, and PyTorch loads them.
      const bool is_optional = ("." + name).ends_with(".num_batches_tracked");
      if (strict && !is_optional) faults += text("\n  '", name, "' is missing");
    } else if (given->second.sizes() != tensor.sizes()) {
      faults += text("\n  '", name, "' has the shape ", inward(given->second.sizes()), ", but the module's has ",
                     inward(tensor.sizes()));
    }
  }
  for (const auto& [name, tensor] : state) {
    if (strict && !own.contains(name)) faults += text("\n  '", name, "' is not in the module");
  }
  if (!faults.empty()) throw Error("load_state_dict: the tensors do not fit the module" + faults);

  const NoGradGuard no_grad;
  for (const auto& [name, tensor] : state) {
    if (own.contains(name) && tensor.defined()) own.at(name).copy_(tensor);
  }
}

void Module::train(bool on) {
  is_training_ = on;
  for (const auto& [name, child] : children_) child->train(on);
}

void Module::to(DType dtype) {
  if (!is_floating(inward(dtype)))
    throw Error(text("to: a module takes only floating-point dtypes, but got ", inward(dtype)), ErrorKind::Type);
  convert({}, dtype);
}

void Module::to(Device device) { convert(device, {}); }

void Module::convert(std::optional<Device> device, std::optional<DType> dtype) {
  const NoGradGuard no_grad;
  for (const Tensor& parameter : parameters()) {
    convert_in_place(parameter, device, dtype);
    if (parameter.grad().defined()) convert_in_place(parameter.grad(), device, dtype);
  }
  for (const Tensor& buffer : buffers()) convert_in_place(buffer, device, dtype);
}

void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

void Module::check_new_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos)
    throw Error(text("a module's member needs a name with no dot in it, but got '", name, "'"), ErrorKind::Value);
  const auto is_named = [&](const auto& entry) { return entry.first == name; };
  if (std::ranges::any_of(parameters_, is_named) || std::ranges::any_of(buffers_, is_named) ||
      std::ranges::any_of(children_, is_named)) {
    throw Error(text("the module already has a member named '", name, "'"), ErrorKind::Value);
  }
}

Tensor Module::register_parameter(const std::string& name, const Tensor& tensor, bool requires_grad) {
  check_new_name(name);
  if (!tensor.defined()) return tensor;
  if (!tensor.is_leaf())
    throw Error(text("the parameter '", name, "' was computed from others. Detach it."), ErrorKind::Value);
  inward(tensor.requires_grad_(requires_grad)).impl()->is_weight = true;
  return parameters_.emplace_back(name, tensor).second;
}

Tensor Module::register_buffer(const std::string& name, const Tensor& tensor) {
  check_new_name(name);
  if (!tensor.defined()) return tensor;
  inward(tensor).impl()->is_weight = true;
  return buffers_.emplace_back(name, tensor).second;
}

bool Module::contains(const Module& module) const {
  return this == &module ||
         std::ranges::any_of(children_, [&](const auto& entry) { return entry.second->contains(module); });
}

void Module::add_child(const std::string& name, std::shared_ptr<Module> child) {
  check_new_name(name);
  if (child == nullptr) throw Error(text("the module '", name, "' is null"), ErrorKind::Value);
  if (child->contains(*this)) throw Error(text("the module '", name, "' contains its parent"), ErrorKind::Value);
  children_.emplace_back(name, std::move(child));
}

Tensor Sequential::forward(Tensor input) const {
  for (const auto& step : steps_) input = step(input);
  return input;
}

}  // namespace rushlight::v1::nn
