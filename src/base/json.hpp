// nlohmann's JSON, as the library must include it.
#pragma once
#define JSON_NO_IO  // Streams would run constructors when the library loads.
#include <nlohmann/json.hpp>
#include <string>

namespace tutti {

/// Its keys stay in the order given. Finding one takes linear time, so it is for writing only.
using JsonOutput = nlohmann::ordered_json;

/// On one line, unless `indent` is given. Bytes that are not UTF-8 become U+FFFD.
inline std::string dump(const JsonOutput& json, int indent = -1) {
  return json.dump(indent, ' ', false, JsonOutput::error_handler_t::replace);
}

}  // namespace tutti
