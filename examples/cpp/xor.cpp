// Trains a network with one hidden layer on exclusive or. The exit status is 1 if it fails to learn.
#include <rushlight/rushlight.h>

#include <iostream>

namespace rl = rushlight;

int main() {
  rl::manual_seed(0);
  const rl::Tensor inputs = rl::tensor({{0, 0}, {0, 1}, {1, 0}, {1, 1}}, rl::kFloat32);
  const rl::Tensor targets = rl::tensor({{0}, {1}, {1}, {0}}, rl::kFloat32);

  const rl::nn::Sequential model{rl::nn::Linear(2, 8), rl::nn::Tanh(), rl::nn::Linear(8, 1)};
  rl::optim::Adam optimizer(model.parameters(), {.lr = 0.05});
  for (int step = 0; step < 300; ++step) {
    optimizer.zero_grad();
    const rl::Tensor loss = rl::binary_cross_entropy_with_logits(model.forward(inputs), targets);
    loss.backward();
    optimizer.step();
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss.item<float>() << '\n';
  }

  const rl::NoGradGuard no_grad;
  const rl::Tensor predictions = model.forward(inputs).sigmoid();
  std::cout << predictions << '\n';
  return (predictions - targets).abs().max().item<float>() < 0.1F ? 0 : 1;
}
