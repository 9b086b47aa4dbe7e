#pragma once

#include <stdexcept>
#include <string>

namespace rushlight::v1 {

/// The exception that Python would raise.
enum class ErrorKind { Runtime, Index, Value, Type, NotImplemented, OutOfMemory, Overflow, Buffer, LinAlg };

/// What the library throws. Only a failure of the file system is a `std::system_error` instead.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::Runtime)
      : std::runtime_error(message), kind_(kind) {}
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;
  ~Error() override;

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace rushlight::v1
