#include "cuda/symbol.h"

#include <array>
#include <charconv>
#include <cmath>

#include "core/error.h"

namespace rushlight::cuda::symbolic {
namespace {

thread_local Listing* current = nullptr;

}  // namespace

Listing::Listing() { current = this; }

Listing::~Listing() { current = nullptr; }

int Listing::define(std::string_view expression, List<int> operands) {
  std::string& out = current->statements_;
  out += text("  const auto t", current->count_, " = ");
  for (size_t i = 0; i < expression.size(); ++i) {
    if (expression[i] == '$') {
      out += text("t", operands[expression[++i] - '0']);
    } else {
      out += expression[i];
    }
  }
  out += ";\n";
  return current->count_++;
}

int Listing::define_literal(const char* type, double value) {
  if (std::isinf(value)) return define(text(value < 0 ? "-" : "", "infinity<", type, ">()"));
  std::array<char, 32> digits{};
  std::to_chars(digits.data(), digits.data() + digits.size(), value, std::chars_format::scientific);
  return define(text(type, "(", std::string_view(digits.data()), ")"));
}

}  // namespace rushlight::cuda::symbolic
