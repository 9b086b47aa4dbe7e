// NVIDIA's libraries, opened at run time, so that importing Rushlight needs none of them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "core/dtype.h"
#include "core/error.h"

namespace rushlight::cuda {

inline constexpr const char* kDriverFile = "libcuda.so.1";

class Library {
 public:
  /// Opens the first of `files` that lies on the loader's path, in the toolkit, or in one of NVIDIA's Python packages.
  /// Raises if there is none. On a simulated device, the simulation's functions take the place of the library's.
  Library(std::string title, std::initializer_list<std::string> files);

  /// Raises if there is no such function.
  void* symbol(const char* name) const;

 private:
  std::string title_;
  void* handle_ = nullptr;
};

/// Adds a folder in which libraries are looked for.
void add_library_folder(std::string folder);

/// Raises the error that `status` stands for. Each library defines this for its type of status.
template <class Status>
[[noreturn]] void fail_call(Status status, const char* function);

template <class Signature>
class Entry;

/// A function of a library. Calling it raises unless it succeeds, which all of NVIDIA's report as zero.
template <class Status, class... Parameters>
class Entry<Status(Parameters...)> {
 public:
  Entry(const Library& library, const char* name)
      : function_(reinterpret_cast<Status (*)(Parameters...)>(library.symbol(name))), name_(name) {}

  void operator()(Parameters... arguments) const { require(function_(arguments...)); }
  /// For callers that expect some failures, and for functions that return no status.
  Status attempt(Parameters... arguments) const { return function_(arguments...); }
  void require(std::same_as<Status> auto status) const {
    if (status != Status{}) [[unlikely]] {
      fail_call(status, name_);
    }
  }

 private:
  Status (*function_)(Parameters...);
  const char* name_;
};

/// The largest power of two, up to `most`, that divides the address.
inline int64_t alignment_of(const void* address, int64_t most) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) | static_cast<uintptr_t>(most);
  return static_cast<int64_t>(bits & (~bits + 1));
}

/// A number that scales a result. The libraries read a double beside float64 data, and a float beside any other.
class Factor {
 public:
  Factor(double value, DType data)
      : wide_(value), narrow_(static_cast<float>(value)), is_wide_(data == DType::Float64) {}
  const void* address() const { return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

}  // namespace rushlight::cuda

// The headers rename functions to the version that they describe, such as cuMemAlloc_v2, so a name is expanded first.
#define RUSHLIGHT_CUDA_QUOTE(name) #name
#define RUSHLIGHT_CUDA_SYMBOL(name) RUSHLIGHT_CUDA_QUOTE(name)
/// Declares a member with the name and the type of a function in NVIDIA's headers, found in the member `library`.
#define RUSHLIGHT_CUDA_ENTRY(name) \
  Entry<decltype(::name)> name { library, RUSHLIGHT_CUDA_SYMBOL(name) }
