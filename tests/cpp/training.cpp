// Modules, optimizers and ranks. test_cpp_api.py has the same model in Python.
#include <latch>
#include <thread>

#include "cases.h"

namespace cases {
namespace {

struct Model : nn::Module {
  Tensor forward(const Tensor& images, const Tensor& tokens) const {
    const auto [steps, state] = lstm->forward(table->forward(tokens));
    const Tensor words = norm->forward(std::get<0>(gru->forward(steps.transpose(0, 1))).select(0, -1));
    const Tensor series = line->forward(steps.transpose(1, 2));
    return head->forward(cat({picture->forward(images), words, series, std::get<1>(state)[0]}, 1)) * scale;
  }

  Tensor scale = register_parameter("scale", ones(1));
  std::shared_ptr<nn::Sequential> picture = register_module(
      "picture",
      nn::Sequential{nn::Conv2d(3, 8, {3, 2}, {.padding = 1, .bias = false}), nn::BatchNorm2d(8, {.momentum = 0.3}),
                     nn::ReLU(), nn::MaxPool2d(3, {.stride = 2, .ceil_mode = true}),
                     nn::Conv2d(8, 4, 2, {.padding = {2, 1}, .dilation = 2, .groups = 2}), nn::GELU(), nn::AvgPool2d(2),
                     nn::AdaptiveAvgPool2d({1, 2}), nn::Flatten(), nn::Dropout(0)});
  std::shared_ptr<nn::Embedding> table = register_module("table", nn::Embedding(10, 4, {.padding_idx = -1}));
  std::shared_ptr<nn::LSTM> lstm =
      register_module("lstm", nn::LSTM(4, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true}));
  std::shared_ptr<nn::GRU> gru = register_module("gru", nn::GRU(6, 5, {.bias = false}));
  std::shared_ptr<nn::LayerNorm> norm = register_module("norm", nn::LayerNorm(5));
  std::shared_ptr<nn::Sequential> line =
      register_module("line", nn::Sequential{nn::Conv1d(6, 2, 3, {.stride = 2, .bias = false}),
                                             nn::BatchNorm1d(2, {.affine = false, .track_running_stats = false}),
                                             nn::SiLU(), nn::AdaptiveAvgPool1d(1), nn::Flatten(), nn::Sigmoid()});
  std::shared_ptr<nn::Linear> head = register_module("head", nn::Linear(18, 3));
};

constexpr int kSteps = 4;

/// In float64, so that the comparison can be tight.
void load_weights(Model& model) {
  model.to(kFloat64);
  model.load_state_dict(safetensors::load_file("weights.safetensors"));
}

/// Half of the steps are those of a second optimizer, which is given the first one's state through a file.
template <class Optimizer, class Options>
StateDict train(const StateDict& given, const Options& options) {
  Model model;
  load_weights(model);
  for (int part = 0; part < 2; ++part) {
    Optimizer optimizer(model.parameters(), options);
    if (part > 0) {
      optimizer.load_state_dict(safetensors::load_file("optimizer"));
      optimizer.options.lr /= 2;
    }
    for (int step = 0; step < kSteps / 2; ++step) {
      optimizer.zero_grad();
      cross_entropy(model.forward(given.at("images"), given.at("tokens")), given.at("labels")).backward();
      optimizer.step();
    }
    safetensors::save_file(optimizer.state_dict(), "optimizer");
  }
  model.eval();
  StateDict results = model.state_dict();
  results["output"] = model.forward(given.at("images"), given.at("tokens"));
  return results;
}

const Case sgd("sgd", [](const StateDict& given) {
  return train<optim::SGD>(given,
                           optim::SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.1, .weight_decay = 0.01});
});

const Case nesterov("nesterov", [](const StateDict& given) {
  return train<optim::SGD>(given, optim::SGDOptions{.momentum = 0.5, .nesterov = true, .maximize = true});
});

const Case adam("adam", [](const StateDict& given) {
  return train<optim::Adam>(given, optim::AdamOptions{.betas = {0.8, 0.5}, .weight_decay = 0.1, .amsgrad = true});
});

const Case adamw("adamw", [](const StateDict& given) { return train<optim::AdamW>(given, optim::AdamWOptions{}); });

/// Each thread infers with one shared model and a graph of it, and finds the gradients of a model of its own.
const Case threads("threads", [](const StateDict& given) {
  constexpr int kThreads = 4;
  Model shared;
  load_weights(shared);
  shared.eval();
  const graph::Graph saved = graph::load("model.safetensors");
  const Tensor& images = given.at("images");
  const Tensor& tokens = given.at("tokens");
  std::vector<StateDict> found(kThreads);
  std::latch start(kThreads);
  const auto work = [&](int index) {
    const std::string name = std::to_string(index) + ".";
    Model own;
    load_weights(own);
    start.arrive_and_wait();
    for (int round = 0; round < 3; ++round) {
      found[index][name + "graph"] = saved.run({images, tokens})[0];
      own.zero_grad();
      cross_entropy(own.forward(images, tokens), given.at("labels")).backward();
      const NoGradGuard no_grad;
      found[index][name + "output"] = shared.forward(images, tokens);
    }
    for (const auto& [key, weight] : own.named_parameters()) found[index][name + key] = weight.grad();
  };
  std::vector<std::jthread> workers;
  workers.reserve(kThreads);
  for (int index = 0; index < kThreads; ++index) workers.emplace_back(work, index);
  workers.clear();
  for (int index = 1; index < kThreads; ++index) found[0].merge(found[index]);
  return found[0];
});

const Case loaded("loaded", [](const StateDict& /*given*/) {
  Model model;
  load_weights(model);
  return model.state_dict();
});

const Case initial("initial", [](const StateDict& /*given*/) {
  manual_seed(5);
  const Model model;
  StateDict results = model.state_dict();
  int64_t position = 0;
  for (const auto& [name, parameter] : model.named_parameters()) results["position of " + name] = tensor(position++);
  return results;
});

const Case modules("modules", [](const StateDict& /*given*/) -> StateDict {
  using enum ErrorKind;
  const auto shared = std::make_shared<nn::Linear>(2, 2);
  nn::Sequential model{shared, nn::BatchNorm1d(2), nn::Functional([](const Tensor& x) { return x * 0 + 1; })};
  const auto dropout = model.push_back(nn::Dropout());
  model.push_back(shared);
  expect(model.parameters().size() == 4 && model.buffers().size() == 3 && model.state_dict().size() == 9);

  model.forward(randn({3, 2})).sum().backward();
  model.to(kFloat16);
  expect(shared->weight.dtype() == kFloat16 && shared->weight.grad().dtype() == kFloat16);
  expect(model.state_dict().at("1.num_batches_tracked").dtype() == kInt64);
  model.zero_grad();
  expect(!shared->weight.grad().defined());
  expect(dropout->forward(ones(100)).min().item<int>() == 0);
  model.eval();
  expect(dropout->forward(ones(100)).min().item<int>() == 1);
  expect(model.forward(ones({1, 2}, kFloat16)).dtype() == kFloat16);

  const Tensor before = shared->bias.detach().clone();
  const StateDict wrong{{"0.bias", ones(2)}, {"0.weight", ones(2)}, {"extra", ones(1)}};
  expect_error(Runtime, "'0.weight' has the shape [2]", [&] { model.load_state_dict(wrong, false); });
  expect_error(Runtime, "'1.bias' is missing", [&] { model.load_state_dict(wrong); });
  expect_error(Runtime, "'extra' is not in", [&] { model.load_state_dict(wrong); });
  expect(equal(shared->bias, before));
  model.load_state_dict({{"0.bias", ones(2)}, {"extra", ones(1)}}, false);
  expect(shared->bias.sum().item<int>() == 2 && shared->bias.is_leaf());

  expect_error(Value, "already has", [&] { model.register_buffer("0", ones(1)); });
  expect_error(Value, "no dot", [&] { model.register_buffer("a.b", ones(1)); });
  expect_error(Value, "computed from others", [&] { model.register_parameter("a", shared->bias * 2); });
  expect_error(Value, "its parent", [&] { shared->register_module("self", shared); });
  expect_error(Type, "floating-point", [&] { model.to(kInt32); });
  expect_error(Value, "groups", [] { nn::Conv2d(3, 4, 1, {.groups = 0}); });
  expect_error(Value, "padding_idx", [] { nn::Embedding(3, 4, {.padding_idx = 3}); });
  expect_error(Value, "4 dimensions", [] { nn::BatchNorm2d(2).forward(ones({2, 2})); });
  expect_error(Value, "3 dimensions", [] { nn::GRU(2, 2).forward(ones({2, 2})); });
  expect_error(Runtime, "gru: ", [] { nn::GRU(2, 2).forward(ones({2, 3, 2}), ones({1, 1, 2})); });
  expect_error(Value, "lr cannot be -1", [&] { optim::Adam(model.parameters(), {.lr = -1}); });
  expect_error(Value, "Nesterov", [&] { optim::SGD(model.parameters(), {.nesterov = true}); });
  expect_error(Value, "twice", [&] { optim::SGD({shared->bias, shared->bias}); });
  expect_error(Runtime, "no state '0.exp_avg'",
               [&] { optim::SGD(model.parameters()).load_state_dict({{"0.exp_avg", ones({2, 2})}}); });

  // Without its count of steps, Adam would correct the averages for a bias that they no longer have.
  optim::Adam resumed({shared->bias});
  resumed.load_state_dict({{"0.exp_avg", ones(2)}, {"0.exp_avg_sq", ones(2)}});
  shared->bias.sum().backward();
  expect_error(Runtime, "lacks '0.step'", [&] { resumed.step(); });
  expect(shared->bias.sum().item<int>() == 2);

  model.to(kMeta);
  expect(shared->weight.device() == kMeta);
  return {};
});

/// Each step takes a rank's two samples one at a time, and averages only after the second.
const Case ranks("ranks", [](const StateDict& given) {
  distributed::init_process_group(60);
  const int rank = distributed::get_rank();
  Model model;
  model.to(kFloat64);
  if (rank == 0) load_weights(model);
  distributed::DistributedDataParallel replica(model);
  optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  for (int step = 0; step < kSteps; ++step) {
    optimizer.zero_grad();
    for (int part = 0; part < 2; ++part) {
      const auto own = [&](const char* name) { return given.at(name).narrow(0, 2 * rank + part, 1); };
      replica.require_backward_grad_sync = part == 1;
      cross_entropy(replica.forward(own("images"), own("tokens")), own("labels")).backward();
    }
    optimizer.step();
  }
  StateDict results = model.state_dict();
  {
    const NoGradGuard no_grad;
    model.eval();
    replica.forward(given.at("images"), given.at("tokens"));
  }
  results["rank"] = tensor(rank);
  results["sum"] = tensor(rank + 1);
  results["last"] = tensor(rank);
  distributed::all_reduce(results["sum"]);
  distributed::broadcast(results["last"], distributed::get_world_size() - 1);
  distributed::barrier();

  nn::Linear different(2, rank + 1);
  expect_error(ErrorKind::Runtime, "models differ", [&] { distributed::DistributedDataParallel{different}; });
  return results;
});

}  // namespace
}  // namespace cases
