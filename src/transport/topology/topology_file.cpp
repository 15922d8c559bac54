#include "transport/topology/topology_file.hpp"

#include <dlfcn.h>
#include <expat.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/settings_table.hpp"
#include "base/text_file.hpp"

namespace tutti {
namespace {

constexpr const char* kDefaultPath = "/var/run/nvidia-topologyd/virtualTopology.xml";
constexpr std::size_t kLargestFile = 4 << 20;
constexpr std::size_t kDeepestNesting = 64;

/// Expat is opened at run time, as every library that Tutti can do without.
template <class Function>
Function expat_function(const char* name) {
  void* const library = dlopen("libexpat.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) fail(ncclSystemError, "reading it needs libexpat.so.1");
  return reinterpret_cast<Function>(function);
}
#define TUTTI_EXPAT(name) expat_function<decltype(&::name)>(#name)

std::string attribute(const XML_Char** attributes, std::string_view name) {
  while (*attributes != nullptr && name != *attributes) attributes += 2;
  std::string value = *attributes != nullptr ? attributes[1] : "";
  std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return value;
}

struct TreeReader {
  void enter(std::string_view element, const XML_Char** attributes) {
    is_too_deep |= ++depth > kDeepestNesting;
    if (is_too_deep) return;
    PciLocation here = open.back();
    if (element == "cpu") {
      const std::string node = attribute(attributes, "numaid");
      here = {{"cpu " + node}, static_cast<int>(parse_integer(node).value_or(-1))};
    } else if (element == "pci") {
      // The file has one element for a switch, where sysfs has a port above each device.
      const std::string id = attribute(attributes, "busid");
      here.path.insert(here.path.end(), {"port to " + id, id});
      locations[id] = here;
    }
    open.push_back(std::move(here));
  }

  void leave() {
    --depth;
    if (!is_too_deep) open.pop_back();
  }

  std::vector<PciLocation> open{PciLocation{{"cpu"}}};
  std::size_t depth = 0;
  bool is_too_deep = false;
  std::map<std::string, PciLocation> locations;
};

std::map<std::string, PciLocation> parse_tree(const std::string& contents) {
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(TUTTI_EXPAT(XML_ParserCreate)(nullptr),
                                                                            TUTTI_EXPAT(XML_ParserFree));
  if (!parser) throw std::bad_alloc();
  TreeReader reader;
  TUTTI_EXPAT(XML_SetUserData)(parser.get(), &reader);
  const auto set_handlers = TUTTI_EXPAT(XML_SetElementHandler);
  set_handlers(
      parser.get(),
      [](void* self, const XML_Char* name, const XML_Char** attributes) {
        static_cast<TreeReader*>(self)->enter(name, attributes);
      },
      [](void* self, const XML_Char*) { static_cast<TreeReader*>(self)->leave(); });
  if (TUTTI_EXPAT(XML_Parse)(parser.get(), contents.data(), static_cast<int>(contents.size()), 1) != XML_STATUS_OK)
    fail(ncclInvalidArgument, "line {}: {}", TUTTI_EXPAT(XML_GetCurrentLineNumber)(parser.get()),
         TUTTI_EXPAT(XML_ErrorString)(TUTTI_EXPAT(XML_GetErrorCode)(parser.get())));
  if (reader.is_too_deep) fail(ncclInvalidArgument, "it nests more than {} elements", kDeepestNesting);
  if (reader.locations.empty()) fail(ncclInvalidArgument, "it has no <pci> element");
  return std::move(reader.locations);
}

}  // namespace

TopologyFile::TopologyFile(const std::string& path) {
  const std::string file = path.empty() ? kDefaultPath : path;
  try {
    if (const std::optional<std::string> contents = read_file(file, kLargestFile))
      locations_ = parse_tree(*contents);
    else if (!path.empty())
      fail_errno("it cannot be read");
  } catch (const Error& error) {
    log::alert_once(text("the topology file {} is not used: {}", quote(file), error.what()));
  }
}

PciLocation TopologyFile::locate(const PciLocation& found) const {
  if (found.path.empty()) return found;
  // A card with several ports is listed once, by its first function.
  const std::string& id = found.path.back();
  for (const std::string& key : {id, id.substr(0, id.size() - 1) + '0'})
    if (const auto listed = locations_.find(key); listed != locations_.end()) return listed->second;
  return found;
}

PciLocation TopologyFile::locate(const DeviceInfo& gpu) const {
  if (gpu.pci_name[0] == '\0') return {};
  const auto listed = locations_.find(gpu.pci_name.data());
  return listed != locations_.end() ? listed->second : locate_pci(gpu.sysfs_path());
}

}  // namespace tutti
