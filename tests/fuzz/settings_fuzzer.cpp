// A configuration file, and the interface list inside one. No message may carry the file's line breaks into a log.
#include "base/error.hpp"
#include "base/settings_table.hpp"
#include "fuzz.hpp"
#include "transport/bootstrap/address.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  if (input.empty()) return;
  // The first byte picks a setting's name, which the fuzzer would be slow to find.
  const std::vector<Setting>& table = setting_table();
  const Setting& setting = table[static_cast<unsigned char>(input[0]) % table.size()];
  const auto check_one_line = [](std::string_view line) { check(line.find_first_of("\r\n") == std::string::npos); };
  try {
    Variables variables = parse_conf_file(text("{}={}", setting.name, input.substr(1)), "fuzz.conf");
    const Settings settings = parse_settings(variables);
    for (const std::string& warning : variables.warnings) check_one_line(warning);
    check(!select_interfaces({{"lo"}, {"eth0"}, {"eth0", {.is_ipv6 = 1}}}, settings).empty());
  } catch (const Error& error) {
    check(error.code() == ncclInvalidArgument);
    check_one_line(error.what());
  }
}

}  // namespace tutti
