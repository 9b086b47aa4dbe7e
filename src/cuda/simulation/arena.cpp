#include "cuda/simulation/arena.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/shape.h"
#include "core/system.h"

namespace rushlight::cuda::simulation {
namespace {

constexpr int64_t kRedZone = 256;
constexpr std::byte kPoison{0xFF};

int64_t footprint(int64_t bytes) { return round_up(bytes, kRedZone) + 2 * kRedZone; }

}  // namespace

// Huge pages make it quick to change the protection.
Arena::Arena() : start_(static_cast<std::byte*>(system::map_pages(kBytes))) {
  check(start_ != nullptr, "could not map the memory of a simulated device");
  mprotect(start_, kBytes, PROT_NONE);
}

std::byte* Arena::allocate(int64_t bytes) {
  if (bytes < 0 || bytes > kBytes) return nullptr;
  int64_t offset = 0;
  for (const auto& [address, size] : allocations_) {
    const int64_t begin = address - kRedZone - start_;
    if (begin - offset >= footprint(bytes)) break;
    offset = begin + footprint(size);
  }
  if (offset + footprint(bytes) > kBytes) return nullptr;
  reach_ = std::max(reach_, round_up(offset + footprint(bytes), system::kHugePageBytes));
  const Open open(*this);
  std::fill_n(start_ + offset, footprint(bytes), kPoison);
  allocations_[start_ + offset + kRedZone] = bytes;
  used_ += bytes;
  return start_ + offset + kRedZone;
}

void Arena::free(const std::byte* address) {
  const int64_t bytes = allocations_.extract(address).mapped();
  used_ -= bytes;
  const Open open(*this);
  const auto is_intact = [](const std::byte* begin, const std::byte* end) {
    return std::count(begin, end, kPoison) == end - begin;
  };
  check(is_intact(address - kRedZone, address) && is_intact(address + bytes, address - kRedZone + footprint(bytes)),
        "something wrote outside an allocation of ", bytes, " bytes");
}

bool Arena::holds(const void* address, int64_t bytes) const {
  const auto* first = static_cast<const std::byte*>(address);
  const auto after = allocations_.upper_bound(first);
  return after != allocations_.begin() && first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

Arena::Open::Open(Arena& arena) : arena_(arena) {
  if (arena_.openings_++ == 0) mprotect(arena_.start_, arena_.reach_, PROT_READ | PROT_WRITE);
}

Arena::Open::~Open() {
  if (--arena_.openings_ == 0) mprotect(arena_.start_, arena_.reach_, PROT_NONE);
}

}  // namespace rushlight::cuda::simulation
