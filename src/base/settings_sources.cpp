#include "base/settings_sources.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "base/text_file.hpp"

namespace tutti {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// A wrong file given by mistake would otherwise fill the screen.
constexpr std::size_t kMaxWarningsPerFile = 5;

/// Removes the first line from `rest`, whichever of LF, CRLF and CR ends it.
std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
  return line;
}

bool is_name(std::string_view name) {
  return !name.empty() && std::all_of(name.begin(), name.end(),
                                      [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
}

/// What follows the "=", without quotes or a trailing comment. Empty if the quoting is broken.
std::optional<std::string_view> parse_value(std::string_view written) {
  const std::string_view value = trimmed(written);
  if (!value.starts_with('"') && !value.starts_with('\''))
    return trimmed(written.substr(0, std::min(written.find(" #"), written.find("\t#"))));
  const std::size_t closing = value.find(value.front(), 1);
  if (closing == std::string_view::npos) return {};
  const std::string_view after = trimmed(value.substr(closing + 1));
  if (!after.empty() && !after.starts_with('#')) return {};
  return value.substr(1, closing - 1);
}

std::optional<std::pair<std::string_view, std::string_view>> parse_assignment(std::string_view line) {
  if (line.starts_with("export ") || line.starts_with("export\t")) line.remove_prefix(line.find_first_of(" \t"));
  const std::size_t equals = line.find('=');
  if (equals == std::string_view::npos) return {};
  const std::string_view name = trimmed(line.substr(0, equals));
  const auto value = parse_value(line.substr(equals + 1));
  if (!is_name(name) || !value) return {};
  return std::pair(name, *value);
}

enum class IfMissing { Skip, Warn };

void add_file(Variables& all, const std::string& path, IfMissing if_missing) try {
  const std::optional<std::string> contents = read_file(path, kMaxConfFileBytes);
  if (!contents) {
    if (const int number = errno; if_missing == IfMissing::Warn || (number != ENOENT && number != ENOTDIR))
      all.warnings.emplace_back(system_error(number, text("skipping the configuration file {}", quote(path))).what());
    return;
  }
  Variables file = parse_conf_file(*contents, path);
  all.by_name.merge(file.by_name);
  all.warnings.insert(all.warnings.end(), file.warnings.begin(), file.warnings.end());
} catch (const Error& error) {
  all.warnings.push_back(text("skipping a configuration file: {}", error.what()));
}

}  // namespace

std::string_view trimmed(std::string_view value) {
  static constexpr std::array<std::string_view, 9> kBlanks{" ",    "\t",       "\r",           "\n",          "\f",
                                                           "\x1A", "\xC2\xA0", "\xE2\x80\x8B", kByteOrderMark};
  for (std::size_t before = 0; before != value.size();) {
    before = value.size();
    for (const std::string_view blank : kBlanks) {
      if (value.starts_with(blank)) value.remove_prefix(blank.size());
      if (value.ends_with(blank)) value.remove_suffix(blank.size());
    }
  }
  return value;
}

Variables parse_conf_file(std::string_view contents, std::string_view path) {
  Variables file;
  const auto warn = [&](std::string warning) {
    if (file.warnings.size() < kMaxWarningsPerFile) file.warnings.push_back(std::move(warning));
  };
  const std::string utf8 = as_utf8(contents, path);
  std::string_view rest = utf8;
  for (int number = 1; !rest.empty(); ++number) {
    std::string_view line = take_line(rest);
    line = trimmed(line.substr(0, line.find('\0', 1)));  // NCCL stops at a zero byte, and files get padded with them.
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const std::string origin = text("{} line {}", quote(path), number);
    const auto assignment = parse_assignment(line);
    if (!assignment) {
      warn(text("skipping {}, which is not NAME=VALUE: {}", origin, quote(line.substr(0, 80))));
      continue;
    }
    const auto [name, value] = *assignment;
    const Variable& kept = file.by_name.emplace(name, Variable{std::string(value), origin}).first->second;
    if (kept.value != value) warn(text("skipping {}, since {} has set {} already", origin, kept.origin, name));
  }
  return file;
}

Variables read_variables() {
  Variables all;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view line = *entry;
    const std::size_t equals = line.find('=');
    if ((line.starts_with("NCCL_") || line.starts_with("TUTTI_")) && equals != std::string_view::npos)
      all.by_name.emplace(line.substr(0, equals),
                          Variable{std::string(trimmed(line.substr(equals + 1))), "the environment"});
  }
  if (const char* named = std::getenv("NCCL_CONF_FILE"); named != nullptr && *named != '\0')
    add_file(all, named, IfMissing::Warn);
  else if (const char* home = std::getenv("HOME"))
    add_file(all, text("{}/.nccl.conf", home), IfMissing::Skip);
  add_file(all, "/etc/nccl.conf", IfMissing::Skip);
  return all;
}

}  // namespace tutti
