// The kinds of value that the table of settings is made of.
#pragma once
#include <algorithm>
#include <charconv>
#include <type_traits>
#include <utility>

#include "base/nccl_values.hpp"
#include "base/scanning.hpp"
#include "base/settings_table.hpp"

namespace tutti::syntaxes {

template <class Value>
using Names = std::vector<std::pair<std::string_view, Value>>;

template <class Value>
std::optional<Value> look_up(const Names<Value>& names, std::string_view written) {
  for (const auto& [name, value] : names)
    if (equal_ignoring_case(name, written)) return value;
  return {};
}

/// The syntax of `field`, where `parse` gives an optional value for it.
template <class Field, class Parse>
SettingSyntax syntax(Field Settings::*field, std::string allowed, Parse parse) {
  std::string fallback;
  if constexpr (std::is_arithmetic_v<Field>) fallback = text("{}", +(Settings{}.*field));
  return {std::move(allowed), fallback, [=](Settings& settings, std::string_view written) {
            const auto value = parse(written);
            if (value) settings.*field = *value;
            return value.has_value();
          }};
}

inline SettingSyntax any_text(std::string Settings::*field, const char* what) {
  return syntax(field, what, [](std::string_view written) { return std::optional(written); });
}

template <class Field, class Value>
SettingSyntax choice(Field Settings::*field, const char* allowed, const Names<Value>& names) {
  return syntax(field, allowed, [=](std::string_view written) { return look_up(names, written); });
}

template <class Field>
SettingSyntax integer(Field Settings::*field, int least, int most, decltype(&parse_integer) parse = parse_integer) {
  return syntax(field, text("a whole number from {} to {}", least, most), [=](std::string_view written) {
    const auto number = parse(written);
    return number && *number >= least && *number <= most ? std::optional(static_cast<int>(*number)) : std::nullopt;
  });
}

template <class Field>
SettingSyntax seconds(Field Settings::*field) {
  return syntax(field, "a number of seconds from 0.001 to 1000000", [](std::string_view written) {
    take_prefix(written, '+');
    double number = 0;
    const char* const end = written.data() + written.size();
    const bool good = std::from_chars(written.data(), end, number).ptr == end && number >= 1e-3 && number <= 1e6;
    return good ? std::optional(number) : std::nullopt;
  });
}

/// Says, for warnings, what happens without a value.
inline SettingSyntax if_unset(const char* effect, SettingSyntax inner) {
  inner.if_unset = effect;
  return inner;
}

// The rest are for NCCL's variables, which take odd values as NCCL does.

/// What a number out of range stands for. Empty if it is ignored.
using OutOfRange = std::optional<std::int64_t> (*)(std::int64_t number, int least, int most);

inline std::optional<std::int64_t> ignored(std::int64_t /*number*/, int /*least*/, int /*most*/) { return {}; }
inline std::optional<std::int64_t> nearest(std::int64_t number, int least, int most) {
  return std::clamp<std::int64_t>(number, least, most);
}
inline std::optional<std::int64_t> low_bits(std::int64_t number, int /*least*/, int most) { return number & most; }

/// `unset` is how NCCL's own default for the variable is written, if that is not a value.
inline SettingSyntax with_nccl_numbers(SettingSyntax inner, int least, int most, OutOfRange out_of_range,
                                       std::optional<int> unset = {}) {
  inner.unset = unset;
  inner.respell = [=](std::string_view written) {
    std::optional<std::int64_t> number = plain_number(written);
    if (!number) number = nccl_number(written);
    if (number == unset) return std::string();
    if (number && (*number < least || *number > most)) number = out_of_range(*number, least, most);
    return number ? text("{}", *number) : std::string();
  };
  return inner;
}

template <class Field>
SettingSyntax nccl_integer(Field Settings::*field, int least, int most, OutOfRange out_of_range,
                           std::optional<int> unset = {}) {
  return with_nccl_numbers(integer(field, least, most, plain_number), least, most, out_of_range, unset);
}

enum class OtherNumbers { MeanOne, AreIgnored };

template <class Field>
SettingSyntax nccl_flag(Field Settings::*field, OtherNumbers others = OtherNumbers::MeanOne) {
  const auto parse = [=](std::string_view written) -> std::optional<bool> {
    if (const auto number = parse_integer(written))
      return others == OtherNumbers::MeanOne || *number == 0 || *number == 1 ? std::optional(*number != 0)
                                                                             : std::nullopt;
    return look_up<bool>({{"true", true}, {"yes", true}, {"on", true}, {"false", false}, {"no", false}, {"off", false}},
                         written);
  };
  const OutOfRange one = [](std::int64_t, int, int) { return std::optional<std::int64_t>(1); };
  return with_nccl_numbers(syntax(field, "0 or 1", parse), 0, 1, others == OtherNumbers::MeanOne ? one : ignored);
}

/// Text that is well formed if `respell` leaves it as it is.
inline SettingSyntax nccl_text(std::string Settings::*field, const char* what,
                               std::string (*respell)(std::string_view)) {
  SettingSyntax respelt = syntax(field, what, [=](std::string_view written) {
    return respell(written) == written ? std::optional(written) : std::nullopt;
  });
  respelt.respell = respell;
  return respelt;
}

}  // namespace tutti::syntaxes
