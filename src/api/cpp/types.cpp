// The plain values, and the settings.
#include <cmath>
#include <ostream>

#include "api/cpp/bridge.h"
#include "core/threads.h"
#include "rushlight/settings.h"

namespace rushlight::v1 {

using api::guarded;
using api::inward;

Error::~Error() = default;

std::ostream& operator<<(std::ostream& stream, DType dtype) {
  return stream << guarded({}, [&] { return text(inward(dtype)); });
}

Device::Device(const std::string& name)
    : Device(guarded("Device", [&] { return api::outward(rushlight::Device::parse(name)); })) {}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << guarded({}, [&] { return text(inward(device)); });
}

double Scalar::to_real() const {
  if (imaginary_ != 0) throw Error(text("a real type cannot hold the imaginary part ", imaginary_), ErrorKind::Type);
  return real_;
}

uint64_t Scalar::to_integer(int64_t least, uint64_t most) const {
  const double whole = std::trunc(to_real());
  const bool is_exact = kind_ < Kind::Floating;
  if (is_exact || (whole >= -0x1p63 && whole < 0x1p64)) {
    const bool is_negative = whole < 0;
    const uint64_t bits = is_exact      ? bits_
                          : is_negative ? static_cast<uint64_t>(static_cast<int64_t>(whole))
                                        : static_cast<uint64_t>(whole);
    if (is_negative ? static_cast<int64_t>(bits) >= least : bits <= most) return bits;
  }
  throw Error(text(real_, " does not fit an integer from ", least, " to ", std::to_string(most)), ErrorKind::Overflow);
}

void manual_seed(uint64_t seed) {
  guarded("manual_seed", [&] { api::manual_seed(seed); });
}

int get_num_threads() { return thread_count(); }

void set_num_threads(int threads) {
  guarded("set_num_threads", [&] { set_thread_count(threads); });
}

}  // namespace rushlight::v1
