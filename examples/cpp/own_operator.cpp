// Loads the operator of snake.cpp, and compares it and its gradient with the same formula in built-in operators.
#include <rushlight/rushlight.h>

#include <iostream>

namespace rl = rushlight;

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: own_operator PATH/libsnake.so\n";
    return 2;
  }
  rl::load_library(arguments[1]);

  const rl::Tensor x = rl::linspace(-2, 2, 5, rl::dtype(rl::kFloat64).requires_grad(true));
  const rl::Tensor y = rl::call("example::snake", {x, rl::keyword("frequency", 3)})[0];
  const rl::Tensor slope = rl::autograd::grad({y.sum()}, {x})[0];
  std::cout << y << '\n' << slope << '\n';

  const rl::Tensor formula = x + rl::sin(3 * x).square() / 3;
  return rl::allclose(y, formula) && rl::allclose(slope, rl::autograd::grad({formula.sum()}, {x})[0]) ? 0 : 1;
}
