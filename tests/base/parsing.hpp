#pragma once
#include <gtest/gtest.h>

#include "base/settings_table.hpp"

namespace tutti {

/// The settings in a configuration file that must draw no warning.
inline Settings parse(std::string_view file) {
  Variables variables = parse_conf_file(file, "test.conf");
  Settings settings = parse_settings(variables);
  EXPECT_EQ(variables.warnings, std::vector<std::string>{}) << file;
  return settings;
}

inline std::vector<std::string> warnings_for(std::string_view file) {
  Variables variables = parse_conf_file(file, "test.conf");
  parse_settings(variables);
  return variables.warnings;
}

}  // namespace tutti
