// What `tutti doctor` has found out about a machine.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backend/device.hpp"
#include "transport/net/survey.hpp"

namespace tutti::cli {

struct Findings {
  struct Pair {
    int one;
    int other;
    std::string link;  ///< A Layout's link, or its network if settings keep the two from sharing memory.
    std::string reason;
  };
  using Part = TransportSurvey::Adapter;
  struct Limit {
    const char* name;
    std::optional<std::uint64_t> value;  ///< Empty for unlimited.
  };
  struct Value {
    std::string name;
    std::string value;
    std::string origin;
  };
  using Problem = NetworkSurvey::Problem;

  std::string library;
  std::string backend;  ///< Empty if none can start.
  std::vector<DeviceInfo> gpus;
  std::vector<Pair> pairs;
  std::vector<Part> adapters;
  std::vector<Part> interfaces;  ///< Only the one that sockets would use counts as usable.
  std::string network;           ///< The transport to another host like this one. Empty if there is none.
  std::string network_reason;
  std::vector<Limit> limits;
  std::vector<Value> settings;
  std::string all_reduce;  ///< Its ranks, if it gave the right answer.
  std::vector<Problem> problems;
};

/// Whatever goes wrong becomes a Problem.
Findings examine();

}  // namespace tutti::cli
