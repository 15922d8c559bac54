// tutti doctor: the findings as text, or as JSON.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/findings.hpp"
#include "cli/output.hpp"

namespace tutti::cli {
namespace {

using Json = nlohmann::json;

bool is_healthy(const Findings& found) { return std::ranges::none_of(found.problems, &Findings::Problem::is_error); }

bool has_peer_access(const Findings::Pair& pair) {
  return pair.link == "nvlink" || pair.link == "pcie" || pair.link == "shared-gpu";
}

const char* severity_of(const Findings::Problem& problem) { return problem.is_error ? "error" : "warning"; }

template <class Element, class Convert>
Json list_of(const std::vector<Element>& elements, const Convert& convert) {
  Json list = Json::array();
  for (const Element& element : elements) list.push_back(convert(element));
  return list;
}

Json or_null(const std::string& words) { return words.empty() ? Json() : Json(words); }

std::string as_json(const Findings& found) {
  Json json{{"format", 1}, {"version", TUTTI_VERSION}, {"ok", is_healthy(found)}};
  json["library"] = or_null(found.library);
  json["backend"] = or_null(found.backend);
  json["gpus"] = list_of(found.gpus, [](const DeviceInfo& gpu) -> Json {
    return {{"index", gpu.ordinal},
            {"model", gpu.model.data()},
            {"pci", gpu.pci_name.data()},
            {"architecture", gpu.architecture},
            {"multiprocessors", gpu.multiprocessors},
            {"gpudirect", gpu.gpudirect}};
  });
  json["pairs"] = list_of(found.pairs, [](const Findings::Pair& pair) -> Json {
    return {{"devices", {pair.one, pair.other}},
            {"transport", pair.link},
            {"peer_access", has_peer_access(pair)},
            {"reason", pair.reason}};
  });
  json["adapters"] = list_of(found.adapters, [](const Findings::Part& part) -> Json {
    return {{"name", part.name}, {"detail", part.detail}, {"usable", part.usable}};
  });
  json["interfaces"] = list_of(found.interfaces, [](const Findings::Part& part) -> Json {
    return {{"name", part.name}, {"address", part.detail}, {"chosen", part.usable}};
  });
  json["network"] = {{"transport", or_null(found.network)}, {"detail", found.network_reason}};
  for (const auto& [name, value] : found.limits) json["limits"][name] = value ? Json(*value) : Json();
  json["settings"] = list_of(found.settings, [](const Findings::Value& setting) -> Json {
    return {{"name", setting.name}, {"value", or_null(setting.value)}, {"origin", setting.origin}};
  });
  json["all_reduce"] = {{"passed", !found.all_reduce.empty()}, {"ranks", or_null(found.all_reduce)}};
  json["problems"] = list_of(found.problems, [](const Findings::Problem& problem) -> Json {
    return {{"severity", severity_of(problem)}, {"what", problem.what}, {"fix", problem.fix}};
  });
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

/// `line` gives an empty string for an element that is to be left out.
template <class Element, class Line>
std::string section(const char* heading, const std::vector<Element>& elements, const char* if_none, const Line& line) {
  std::string lines;
  for (const Element& element : elements)
    if (const std::string words = line(element); !words.empty()) lines += text("  {}\n", words);
  return text("{}\n{}", heading, lines.empty() ? text("  {}\n", if_none) : lines);
}

std::string hardware_as_text(const Findings& found) {
  std::string page = section("GPUs", found.gpus, "none in use", [](const DeviceInfo& gpu) {
    return text("{}: {}, sm_{}, {} multiprocessors, at {}{}", gpu.ordinal, gpu.model.data(), gpu.architecture,
                gpu.multiprocessors, gpu.pci_name.data(), gpu.gpudirect ? ", GPUDirect in the driver" : "");
  });
  page += section("Transport within this host", found.pairs, "not tried", [&](const Findings::Pair& pair) {
    if (found.gpus.empty()) return text("any two ranks: {}", pair.link == "cpu" ? "shared memory" : pair.link);
    return text("GPU {} with GPU {}: {}, {} peer access: {}", pair.one, pair.other, pair.link,
                has_peer_access(pair) ? "with" : "without", pair.reason);
  });
  page += text("Transport to other hosts\n  {}; RDMA: {}\n", found.network.empty() ? "none" : found.network,
               found.network_reason);
  page += section("RDMA adapters", found.adapters, "none",
                  [](const Findings::Part& part) { return text("{}: {}", part.name, part.detail); });
  return page + section("Interfaces", found.interfaces, "none", [](const Findings::Part& part) {
           return text("{}: {}{}", part.name, part.detail, part.usable ? " (chosen)" : "");
         });
}

std::string as_text(const Findings& found) {
  std::string page = text("Tutti " TUTTI_VERSION "\n  library: {}\n  backend: {}\n", quote(found.library),
                          found.backend.empty() ? "none can start" : found.backend);
  page += hardware_as_text(found);
  page += section("Limits", found.limits, "", [](const Findings::Limit& limit) {
    return text("{}: {}", limit.name, limit.value ? std::to_string(*limit.value) : "unlimited");
  });
  page += section("Settings that are set (--json has all)", found.settings, "none", [](const Findings::Value& setting) {
    return setting.origin == "default" ? ""
                                       : text("{}={}, from {}", setting.name, quote(setting.value), setting.origin);
  });
  page += text("All-reduce\n  {}\n", found.all_reduce.empty() ? "did not pass" : "correct with " + found.all_reduce);
  return page + section("Problems", found.problems, "none", [](const Findings::Problem& problem) {
           return text("{}: {}\n    fix: {}", severity_of(problem), problem.what, problem.fix);
         });
}

}  // namespace

int doctor(bool in_json) {
  const Findings found = examine();
  print(in_json ? as_json(found) : as_text(found));
  return is_healthy(found) ? 0 : kFailed;
}

}  // namespace tutti::cli
