// The one exception type. The shim turns it into an ncclResult_t and a last-error text.
#pragma once
#include <nccl.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <utility>

#include "base/text.hpp"

namespace tutti {

/// Copies go between threads, so each has its own text. std::runtime_error's copies share theirs, by a count that
/// ThreadSanitizer cannot see.
class Error : public std::exception {
 public:
  Error(ncclResult_t code, std::string message) : code_(code), message_(std::move(message)) {}
  ncclResult_t code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  ncclResult_t code_;
  std::string message_;
};

/// The exception being handled, whatever its type, as an Error. Call it only inside a catch block.
Error current_error();

/// An ncclSystemError for a failed system call. It says which limit to raise when `number` means that one was reached.
Error system_error(int number, const std::string& attempt);

template <class... Arguments>
[[noreturn]] void fail(ncclResult_t code, fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  throw Error(code, text(pattern, std::forward<Arguments>(arguments)...));
}

/// Throws for the system call that has just set errno: fail_errno("cannot map {} bytes", size).
template <class... Arguments>
[[noreturn]] void fail_errno(fmt::format_string<Arguments...> pattern, Arguments&&... arguments) {
  const int number = errno;
  throw system_error(number, text(pattern, std::forward<Arguments>(arguments)...));
}

/// For an argument that counts from zero.
inline void check_index(std::string_view argument, int value, int count) {
  if (value < 0 || value >= count)
    fail(ncclInvalidArgument, "{} is {}; it must be from 0 to {}", argument, value, count - 1);
}

}  // namespace tutti
