#include "base/settings.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/scanning.hpp"
#include "base/settings_table.hpp"

namespace tutti {
namespace {

/// Bounds the cost of comparing names. None of ours is nearly as long.
constexpr std::size_t kMaxNameLength = 64;

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (std::toupper(letter) == to[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view after_prefix(std::string_view name) { return name.substr(name.find('_') + 1); }

/// Prefixes are left out of the comparison, so that TUTTI_DEBUG leads to NCCL_DEBUG. A cut-off name counts as close.
std::string_view nearest_name(std::string_view name) {
  const std::string_view wanted = after_prefix(name.substr(0, kMaxNameLength));
  const auto distance = [&](const Setting& setting) {
    const std::string_view real = after_prefix(setting.name);
    return edit_distance(wanted, real) + 3 * edit_distance(wanted, real.substr(0, wanted.size()));
  };
  const auto& table = setting_table();
  return std::min_element(table.begin(), table.end(),
                          [&](const Setting& left, const Setting& right) { return distance(left) < distance(right); })
      ->name;
}

/// Unknown NCCL_ names are NCCL's or a framework's. TUTTI_RUN_ and TUTTI_TEST_ belong to the launcher and the tests.
bool looks_misspelt(std::string_view name) {
  if (find_setting(name) != nullptr || name.starts_with("TUTTI_RUN_") || name.starts_with("TUTTI_TEST_")) return false;
  const auto& table = setting_table();
  return equal_ignoring_case(name.substr(0, 6), "TUTTI_") ||
         std::any_of(table.begin(), table.end(),
                     [&](const Setting& setting) { return equal_ignoring_case(name, setting.name); });
}

Variable as_written(const Setting& setting, const Variables& variables) {
  const auto found = variables.by_name.find(setting.name);
  return found == variables.by_name.end() ? Variable{} : found->second;
}

bool means_unset(const SettingSyntax& syntax, std::string_view value) {
  return syntax.unset && parse_integer(value) == syntax.unset;
}

/// `written`, unless it is an odd value of one of NCCL's variables: then what stands in for it.
std::string tolerated(const Setting& setting, const std::string& written) {
  const SettingSyntax& syntax = setting.syntax;
  if (written.empty() || !std::string_view(setting.name).starts_with("NCCL_")) return written;
  Settings trial;
  if (means_unset(syntax, written) || syntax.apply(trial, written)) return written;
  const std::string respelt = syntax.respell ? syntax.respell(written) : "";
  return !respelt.empty() && syntax.apply(trial, respelt) ? respelt : "";
}

std::string complaint(const Setting& setting, const Variable& written) {
  return text("{}={}, from {}, must be {}", setting.name, quote(written.value), written.origin, setting.syntax.allowed);
}

std::string remedy(const SettingSyntax& syntax, const std::string& value) {
  if (!value.empty()) return text("Using {} instead", quote(value));
  return text("Using the default instead: {}", syntax.if_unset.empty() ? syntax.fallback : syntax.if_unset);
}

}  // namespace

std::vector<std::string_view> split(std::string_view list, std::string_view separators) {
  std::vector<std::string_view> items;
  while (!list.empty())
    if (const std::string_view item = trimmed(take_until(list, separators)); !item.empty()) items.push_back(item);
  return items;
}

bool equal_ignoring_case(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](unsigned char one, unsigned char other) { return std::toupper(one) == std::toupper(other); });
}

std::optional<std::int64_t> parse_integer(std::string_view value) {
  take_prefix(value, '+');
  const bool hexadecimal = equal_ignoring_case(value.substr(0, 2), "0x");
  if (hexadecimal) value.remove_prefix(2);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number, hexadecimal ? 16 : 10);
  if (error != std::errc() || end != value.data() + value.size()) return {};
  return number;
}

const Setting* find_setting(std::string_view name) {
  for (const Setting& setting : setting_table())
    if (name == setting.name) return &setting;
  return nullptr;
}

Variable value_in_effect(const Setting& setting, const Variables& variables) {
  const Variable written = as_written(setting, variables);
  const std::string value = tolerated(setting, written.value);
  return value.empty() ? Variable{setting.syntax.fallback, "default"} : Variable{value, written.origin};
}

Settings parse_settings(Variables& variables) {
  for (const auto& [name, variable] : variables.by_name)
    if (looks_misspelt(name))
      variables.warnings.push_back(text("{}, from {}, is not a setting. Did you mean {}?",
                                        quote(name.substr(0, kMaxNameLength)), variable.origin, nearest_name(name)));
  Settings settings;
  for (const Setting& setting : setting_table()) {
    const Variable written = as_written(setting, variables);
    const std::string value = tolerated(setting, written.value);
    if (value != written.value)
      variables.warnings.push_back(text("{}. {}", complaint(setting, written), remedy(setting.syntax, value)));
    if (value.empty() || means_unset(setting.syntax, value)) continue;
    if (!setting.syntax.apply(settings, value)) throw Error(ncclInvalidArgument, complaint(setting, written));
    settings.names_set.emplace_back(setting.name);
  }
  return settings;
}

void reject_setting(const std::string& complaint) {
  log::alert_once(complaint);
  throw Error(ncclInvalidArgument, complaint);
}

bool Settings::is_set(std::string_view name) const { return std::ranges::find(names_set, name) != names_set.end(); }

std::string describe_version(int code) { return text("{}.{}.{}", code / 10000, code / 100 % 100, code % 100); }

int Settings::load_nccl_version() {
  const Setting& setting = *find_setting("TUTTI_NCCL_VERSION");
  const Variable written = value_in_effect(setting, read_variables());
  Settings settings;
  if (!setting.syntax.apply(settings, written.value)) reject_setting(complaint(setting, written));
  return settings.nccl_version;
}

Settings Settings::load() {
  Variables variables = read_variables();
  try {
    Settings settings = parse_settings(variables);
    for (const std::string& warning : variables.warnings) log::alert_once(warning);
    return settings;
  } catch (const Error& error) {
    reject_setting(error.what());
  }
}

}  // namespace tutti
