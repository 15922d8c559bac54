// The ncclParam getters, over the settings table. Each reads afresh what a communicator made now would get.
#include <cstring>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/log.hpp"
#include "base/per_thread.hpp"
#include "base/settings_table.hpp"
#include "shim/entry.hpp"

namespace tutti {
namespace {

const Setting& setting_named(const char* key) {
  const Setting* const setting = find_setting(&required(key, "key"));
  if (setting == nullptr) fail(ncclInvalidArgument, "key {} is not a setting that Tutti acts on", quote(key));
  return *setting;
}

/// A handle is the address of a row of the table.
ncclParamHandle_t handle_of(const Setting& setting) {
  return reinterpret_cast<ncclParamHandle_t>(const_cast<Setting*>(&setting));
}

const Setting& setting_behind(ncclParamHandle_t handle) {
  for (const Setting& setting : setting_table())
    if (handle == handle_of(setting)) return setting;
  fail(ncclInvalidArgument, "handle did not come from ncclParamBind");
}

std::string value_of(const Setting& setting) { return value_in_effect(setting, read_variables()).value; }

template <class Integer>
void get_integer(ncclParamHandle_t handle, Integer* value) {
  const Setting& setting = setting_behind(handle);
  const std::string written = value_of(setting);
  const auto number = parse_integer(written);
  if (!number || !std::in_range<Integer>(*number))
    fail(ncclInvalidArgument, "{} is {}, which is not a whole number from {} to {}", setting.name,
         written.empty() ? "unset" : quote(written), +std::numeric_limits<Integer>::min(),
         +std::numeric_limits<Integer>::max());
  required(value, "value") = static_cast<Integer>(*number);
}

}  // namespace
}  // namespace tutti

using namespace tutti;

ncclResult_t ncclParamBind(ncclParamHandle_t* handle, const char* key) {
  return guarded([&] { required(handle, "handle") = handle_of(setting_named(key)); });
}

#define TUTTI_INTEGER_GETTER(name, Integer)                     \
  ncclResult_t name(ncclParamHandle_t handle, Integer* value) { \
    return guarded([&] { get_integer(handle, value); });        \
  }
TUTTI_INTEGER_GETTER(ncclParamGetI8, int8_t)
TUTTI_INTEGER_GETTER(ncclParamGetI16, int16_t)
TUTTI_INTEGER_GETTER(ncclParamGetI32, int32_t)
TUTTI_INTEGER_GETTER(ncclParamGetI64, int64_t)
TUTTI_INTEGER_GETTER(ncclParamGetU8, uint8_t)
TUTTI_INTEGER_GETTER(ncclParamGetU16, uint16_t)
TUTTI_INTEGER_GETTER(ncclParamGetU32, uint32_t)
TUTTI_INTEGER_GETTER(ncclParamGetU64, uint64_t)

ncclResult_t ncclParamGetStr(ncclParamHandle_t handle, const char** value) {
  return guarded([&] {
    auto& kept = per_thread<std::string, struct ByHandle>();
    kept = value_of(setting_behind(handle));
    required(value, "value") = kept.c_str();
  });
}

/// The raw form of every setting is its text, with the zero that ends it.
ncclResult_t ncclParamGet(ncclParamHandle_t handle, void* value, int capacity, int* length) {
  return guarded([&] {
    const std::string written = value_of(setting_behind(handle));
    const std::size_t bytes = written.size() + 1;
    required(length, "length") = 0;
    if (std::cmp_less(capacity, bytes))
      fail(ncclInvalidArgument, "capacity is {}, but the value needs {} bytes", capacity, bytes);
    std::memcpy(&required(static_cast<char*>(value), "value"), written.c_str(), bytes);
    *length = static_cast<int>(bytes);
  });
}

ncclResult_t ncclParamGetParameter(const char* key, const char** value, int* length) {
  return guarded([&] {
    auto& kept = per_thread<std::string, struct ByKey>();
    required(value, "value") = nullptr;
    required(length, "length") = 0;
    kept = value_of(setting_named(key));
    *value = kept.c_str();
    *length = static_cast<int>(kept.size());
  });
}

ncclResult_t ncclParamGetAllParameterKeys(const char*** keys, int* count) {
  return guarded([&] {
    auto& kept = per_thread<std::vector<const char*>>();
    kept.clear();
    for (const Setting& setting : setting_table()) kept.push_back(setting.name);
    required(keys, "keys") = kept.data();
    required(count, "count") = static_cast<int>(kept.size());
  });
}

void ncclParamDumpAll() {
  guarded([] {
    const Variables variables = read_variables();
    for (const Setting& setting : setting_table()) {
      const auto [value, origin] = value_in_effect(setting, variables);
      log::alert(text("{}={} ({})", setting.name, quote(value), origin));
    }
  });
}

void ncclResetDebugInit() {
  guarded([] { log::configure(Settings::load()); });
}

/// In no header, but NCCL exports it.
extern "C" [[gnu::visibility("default")]] void ncclResetDebugInitInternal() { ncclResetDebugInit(); }
