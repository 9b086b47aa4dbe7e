#include "core/error.h"

#include <array>
#include <charconv>

namespace rushlight {

void Error::blame(std::string_view culprit) {
  if (blamed_) return;
  blamed_ = true;
  message_ = text(culprit, ": ", message_);
}

void append(std::string& out, std::string_view value) { out += value; }

void append_integer(std::string& out, int64_t value) { out += std::to_string(value); }

void append(std::string& out, double value) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
}

void append(std::string& out, List<int64_t> values) {
  out += '[';
  for (int64_t i = 0; i < values.size(); ++i) {
    if (i > 0) out += ", ";
    append_integer(out, values[i]);
  }
  out += ']';
}

std::string join(std::initializer_list<TextPiece> pieces) {
  std::string out;
  for (const TextPiece& piece : pieces) piece.write(out);
  return out;
}

void raise(ErrorKind kind, std::initializer_list<TextPiece> pieces) { throw Error(kind, join(pieces)); }

}  // namespace rushlight
