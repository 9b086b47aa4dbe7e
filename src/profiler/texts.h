#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <unordered_set>

namespace rushlight::profiler {

/// Equal texts of one profile have one address. Null stands for none.
using Text = const std::string*;

/// The names, shapes and stacks of a profile. Any thread may add to it.
class Texts {
 public:
  /// Null for a new text once the table is full.
  Text find_or_add(std::string_view text) { return add(text, true); }
  /// For texts of which there can only be so many.
  Text always_add(std::string_view text) { return add(text, false); }
  bool has_overflowed() const { return has_overflowed_; }

 private:
  // A program that puts a counter in its names would otherwise fill the memory.
  static constexpr size_t kMostBytes = size_t{16} << 20U;
  static constexpr size_t kBytesPerEntry = 128;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  Text add(std::string_view text, bool may_refuse) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = texts_.find(text); found != texts_.end()) return &*found;
    if (may_refuse && bytes_ > kMostBytes) {
      has_overflowed_ = true;
      return nullptr;
    }
    bytes_ += text.size() + kBytesPerEntry;
    return &*texts_.emplace(text).first;
  }

  std::mutex mutex_;
  std::unordered_set<std::string, Hash, std::equal_to<>> texts_;
  size_t bytes_ = 0;
  bool has_overflowed_ = false;
};

}  // namespace rushlight::profiler
