// Optimizers, with PyTorch's rules and defaults.
#pragma once

#include "rushlight/tensor.h"

namespace rushlight::v1::optim {

class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer();

  /// Updates each parameter that has a gradient.
  virtual void step() = 0;
  /// Makes the gradients undefined.
  void zero_grad();

  const std::vector<Tensor>& parameters() const { return parameters_; }

  /// The state, without the options, under names such as "0.exp_avg". It shares memory with the optimizer.
  StateDict state_dict() const;
  void load_state_dict(const StateDict& state);

 protected:
  /// `state_names` are those of the tensors that it may keep for a parameter. Each has the parameter's shape and dtype,
  /// except that "step" is one float32 with no dimensions.
  Optimizer(std::vector<Tensor> parameters, std::vector<std::string> state_names);

  /// What it keeps for the parameter at this position.
  StateDict& state_of(size_t position) { return states_.at(position); }

 private:
  std::vector<Tensor> parameters_;
  std::vector<std::string> state_names_;
  std::vector<StateDict> states_;
};

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

class SGD : public Optimizer {
 public:
  explicit SGD(std::vector<Tensor> parameters, SGDOptions settings = {});
  void step() override;

  /// They may be changed between steps.
  SGDOptions options;
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

class Adam : public Optimizer {
 public:
  explicit Adam(std::vector<Tensor> parameters, AdamOptions settings = {});
  void step() override;

  AdamOptions options;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

/// Adam whose weight decay shrinks the parameter, rather than join the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(std::vector<Tensor> parameters, AdamWOptions settings = {});
  void step() override;

  AdamWOptions options;
};

}  // namespace rushlight::v1::optim
