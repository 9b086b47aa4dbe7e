#pragma once

#include "core/file.h"
#include "io/bytes.h"

namespace rushlight::io {

/// A file on disk, for programs that have no Python to open it.
class FileSource final : public Source {
 public:
  explicit FileSource(std::string path) : file_(std::move(path), system::File::Mode::Read), size_(file_.size()) {}

  int64_t size() const override { return size_; }
  std::string read(int64_t offset, int64_t bytes) const override {
    check_range(offset, bytes);
    check(bytes <= PTRDIFF_MAX, file_.path(), " has a part of ", bytes, " bytes, which this process cannot address");
    std::string data(bytes, '\0');
    fill(offset, data);
    return data;
  }
  Ref<Storage> take(int64_t offset, int64_t bytes, int64_t /*alignment*/) const override {
    check_range(offset, bytes);
    Ref<Storage> storage = Storage::allocate(bytes);
    fill(offset, {reinterpret_cast<char*>(storage->data()), static_cast<size_t>(bytes)});
    return storage;
  }

 private:
  void check_range(int64_t offset, int64_t bytes) const {
    check(offset >= 0 && bytes >= 0 && bytes <= size_ - offset, file_.path(), " is cut short: it has ", size_,
          " bytes, but ", bytes, " are needed from the offset ", offset);
  }
  void fill(int64_t offset, std::span<char> into) const {
    check(file_.read_at(offset, into) == into.size(), file_.path(), " shrank while it was being read");
  }

  system::File file_;
  int64_t size_;
};

}  // namespace rushlight::io
