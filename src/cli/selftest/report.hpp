#pragma once
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "cli/output.hpp"

namespace tutti::cli {

/// Goes to stdout and to a file, and is never held back, so that after a crash it ends at the case that was running.
class Report {
 public:
  /// One that goes nowhere, for all processes but the first.
  Report() = default;
  explicit Report(const std::string& path) : path_(path), file_(path) { add_to_file(""); }

  void add(std::string_view words) {
    add_to_file(words);
    if (is_kept()) print(words);
  }

  void add_to_file(std::string_view words) {
    if (is_kept() && !(file_ << words).flush()) fail_errno("cannot write {}", quote(path_));
  }

  bool is_kept() const { return !path_.empty(); }

 private:
  std::string path_;
  std::ofstream file_;
};

}  // namespace tutti::cli
