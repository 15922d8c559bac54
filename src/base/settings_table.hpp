// The one table of settings. Parsing, docs/settings.md, `tutti doctor` and the ncclParam getters all come from it.
#pragma once
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.hpp"
#include "base/settings_sources.hpp"

namespace tutti {

/// How a variable's text becomes a field of Settings.
struct SettingSyntax {
  std::string allowed;   ///< Completes "it must be ...".
  std::string fallback;  ///< The default as text. Empty where the default is to be unset.
  std::function<bool(Settings&, std::string_view)> apply;  ///< False if the text is not allowed.

  // For NCCL's variables, whose values are never an error.
  /// The allowed text that stands in for one that is not. Without this, or if it gives nothing, the default does.
  std::function<std::string(std::string_view)> respell;
  std::optional<int> unset;  ///< A number that is another way to leave the variable unset.
  std::string if_unset;      ///< What then happens. Completes "Using the default instead: ...".
};

struct Setting {
  const char* name;
  SettingSyntax syntax;
  const char* meaning;
};

/// In the order in which they are applied.
const std::vector<Setting>& setting_table();

/// Null if Tutti does not act on `name`.
const Setting* find_setting(std::string_view name);

/// Settings::load without its input and output: it adds to `variables.warnings`, and throws for a bad TUTTI_ value.
Settings parse_settings(Variables& variables);

/// The value that `variables` gives `setting`, respelt if it is odd, or else its default, with the origin "default".
Variable value_in_effect(const Setting& setting, const Variables& variables);

/// Prints `complaint`, once a process, and throws it as an ncclInvalidArgument. Many clients show only an error's code.
[[noreturn]] void reject_setting(const std::string& complaint);

/// The items of a list, trimmed, without the empty ones.
std::vector<std::string_view> split(std::string_view list, std::string_view separators);

/// Decimal, or hexadecimal after 0x.
std::optional<std::int64_t> parse_integer(std::string_view value);

bool equal_ignoring_case(std::string_view left, std::string_view right);

}  // namespace tutti
