// Trains a convolutional network to tell the direction of noisy stripes, alone or as `mpiexec -n 2 cnn`.
// `cnn FILE` also saves the weights, which Python can load. The exit status is 1 if it fails to learn.
#include <rushlight/rushlight.h>

#include <iostream>
#include <numbers>

namespace rl = rushlight;
namespace nn = rushlight::nn;

namespace {

constexpr int64_t kDirections = 4;
constexpr int64_t kSide = 16;
constexpr int kSteps = 80;

struct Network : nn::Module {
  rl::Tensor forward(const rl::Tensor& images) const { return head->forward(features->forward(images).mean({2, 3})); }

  std::shared_ptr<nn::Sequential> features = register_module(
      "features", nn::Sequential{nn::Conv2d(1, 8, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(8), nn::ReLU(),
                                 nn::MaxPool2d(2), nn::Conv2d(8, 16, 3, {.padding = 1, .bias = false}),
                                 nn::BatchNorm2d(16), nn::ReLU()});
  std::shared_ptr<nn::Linear> head = register_module("head", nn::Linear(16, kDirections));
};

struct Batch {
  rl::Tensor images;
  rl::Tensor labels;
};

Batch draw_stripes(int64_t count) {
  const rl::Tensor labels = rl::randint(kDirections, {count});
  const rl::Tensor angle = labels.view({count, 1, 1, 1}) * (std::numbers::pi / kDirections);
  const rl::Tensor position = rl::arange(kSide);
  const rl::Tensor along = position * angle.cos() + position.unsqueeze(1) * angle.sin();
  const rl::Tensor stripes = rl::sin(along + 2 * std::numbers::pi * rl::rand({count, 1, 1, 1}));
  return {stripes + rl::randn_like(stripes), labels};
}

}  // namespace

int main(int count, char** arguments) {
  rl::distributed::init_process_group();
  const int rank = rl::distributed::get_rank();
  // Each rank draws its own batches. They all start from rank 0's weights.
  rl::manual_seed(rank);

  Network model;
  rl::distributed::DistributedDataParallel replica(model);
  rl::optim::SGD optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.9, .weight_decay = 1e-4});
  for (int step = 0; step < kSteps; ++step) {
    const auto [images, labels] = draw_stripes(32);
    optimizer.zero_grad();
    const rl::Tensor loss = rl::cross_entropy(replica.forward(images), labels);
    loss.backward();
    optimizer.step();
    if (rank == 0 && step % 20 == 0) std::cout << "step " << step << ": loss " << loss.item<float>() << '\n';
  }

  model.eval();
  const rl::NoGradGuard no_grad;
  const auto [images, labels] = draw_stripes(256);
  const rl::Tensor accuracy = (model.forward(images).argmax(1) == labels).to(rl::kFloat32).mean();
  rl::distributed::all_reduce(accuracy, rl::distributed::ReduceOp::Average);
  if (rank == 0) {
    std::cout << "accuracy " << accuracy.item<float>() << ", ranks " << rl::distributed::get_world_size() << '\n';
    if (count > 1) rl::safetensors::save_file(model.state_dict(), arguments[1]);
  }
  return accuracy.item<float>() > 0.95F ? 0 : 1;
}
