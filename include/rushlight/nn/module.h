#pragma once

#include <memory>

#include "rushlight/tensor.h"

namespace rushlight::v1::nn {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// A node in a model's tree. A subclass registers its parameters, buffers and children, and has a `forward` of any
/// signature. Names are PyTorch's, as in "encoder.0.weight".
class Module {
 public:
  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = delete;
  virtual ~Module();

  // These cover the whole tree, in PyTorch's order, and list a shared tensor once.
  std::vector<Tensor> parameters() const;
  NamedTensors named_parameters() const;
  std::vector<Tensor> buffers() const;
  NamedTensors named_buffers() const;

  /// The parameters and buffers under all of their names. They share the module's memory, and have no history.
  StateDict state_dict() const;
  /// Copies the values in, converting their dtype and device. It first throws if a shape differs or, when `strict`, if
  /// a name is left over or, unless it is a `num_batches_tracked`, missing.
  void load_state_dict(const StateDict& state, bool strict = true);

  virtual void train(bool on = true);
  void eval() { train(false); }
  bool is_training() const { return is_training_; }

  // These convert in place, so that handles stay valid. A dtype applies to floating-point tensors only.
  void to(DType dtype);
  void to(Device device);

  /// Makes the gradients undefined.
  void zero_grad();

  // Each returns what it was given, to be kept in a member. An undefined tensor is left out.
  Tensor register_parameter(const std::string& name, const Tensor& tensor, bool requires_grad = true);
  Tensor register_buffer(const std::string& name, const Tensor& tensor);
  template <std::derived_from<Module> Child>
  std::shared_ptr<Child> register_module(const std::string& name, std::shared_ptr<Child> child) {
    add_child(name, child);
    return child;
  }
  template <std::derived_from<Module> Child>
  std::shared_ptr<Child> register_module(const std::string& name, Child child) {
    return register_module(name, std::make_shared<Child>(std::move(child)));
  }

 private:
  void add_child(const std::string& name, std::shared_ptr<Module> child);
  void check_new_name(const std::string& name) const;
  bool contains(const Module& module) const;
  void collect(NamedTensors Module::* members, const std::string& prefix, NamedTensors& found) const;
  NamedTensors all(NamedTensors Module::* members) const;
  void convert(std::optional<Device> device, std::optional<DType> dtype);

  NamedTensors parameters_;
  NamedTensors buffers_;
  std::vector<std::pair<std::string, std::shared_ptr<Module>>> children_;
  bool is_training_ = true;
};

/// Runs modules one after another. They are named "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential() = default;
  /// Call it with braces. C++ then makes the modules in order, so a seed gives the same weights with any compiler.
  template <class... Children>
  explicit Sequential(Children... children) {
    (push_back(std::move(children)), ...);
  }

  /// Takes a module, or a `shared_ptr` to one, whose `forward` maps a tensor to a tensor.
  template <class Child>
  auto push_back(Child child) {
    auto shared = register_module(std::to_string(steps_.size()), std::move(child));
    steps_.emplace_back([shared](const Tensor& input) -> Tensor { return shared->forward(input); });
    return shared;
  }

  Tensor forward(Tensor input) const;

 private:
  std::vector<std::function<Tensor(const Tensor&)>> steps_;
};

}  // namespace rushlight::v1::nn
