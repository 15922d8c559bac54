// Ranks of the control plane as threads of the test, over loopback.
#pragma once
#include <filesystem>
#include <set>

#include "expectations.hpp"
#include "transport/bootstrap/control.hpp"

namespace tutti::test {

inline const Fault kNoFault;

inline Settings loopback() { return {.socket_ifname = "=lo", .init_seconds = 60}; }

inline testing::AssertionResult is_error(const Error& error, ncclResult_t code,
                                         const std::vector<std::string>& phrases) {
  if (error.code() != code) return testing::AssertionFailure() << "code " << error.code() << ": " << error.what();
  return mentions(error.what(), phrases);
}

inline testing::AssertionResult fails(const std::function<void()>& body, ncclResult_t code,
                                      const std::vector<std::string>& phrases) {
  try {
    body();
  } catch (const Error& error) {
    return is_error(error, code, phrases);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// The sockets that this process has open. No two ever have the same name.
inline std::set<std::string> open_sockets() {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code has_been_closed;
    std::string name = std::filesystem::read_symlink(entry, has_been_closed);
    if (name.starts_with("socket:")) names.insert(std::move(name));
  }
  return names;
}

/// Ranks are dealt round `hosts` simulated hosts. Each info is "info of N".
inline std::vector<std::unique_ptr<Control>> meet(int size, int hosts = 1, const Settings& settings = loopback()) {
  const ncclUniqueId id = open_rendezvous(settings);
  std::vector<std::unique_ptr<Control>> ranks(size);
  on_threads(size, [&](int rank) {
    Settings own = settings;
    own.host_id = text("host{}", rank % hosts);
    const Control::JoinArgs args{.id = id, .rank = rank, .size = size, .info = text("info of {}", rank)};
    ranks[rank] = std::make_unique<Control>(args, own, Fault());
  });
  return ranks;
}

}  // namespace tutti::test
