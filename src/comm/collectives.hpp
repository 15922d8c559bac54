// Turns calls into launches. There is one way for a single rank, one for a single clique, and one for several levels.
#pragma once
#include <memory>
#include <span>
#include <string_view>

#include "backend/device.hpp"
#include "protocols/call.hpp"

namespace tutti {

/// A checked call, waiting to be launched.
struct Work {
  Call call;
  int max_blocks = 0;               ///< A cap for this call alone, if not zero.
  cudaEvent_t on_launch = nullptr;  ///< The user's, to be recorded before the kernel.
  std::size_t position = 0;         ///< Among its group's collectives, sends and receives.
};

struct Estimate {
  std::string_view algorithm;  ///< A literal, so it ends with a zero.
  int blocks;
  double microseconds;
};

class Collectives {
 public:
  Collectives() = default;
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  virtual ~Collectives() = default;

  /// Does whatever can fail or wait for a peer, so that launch() cannot stop half way.
  virtual void prepare(const Work& /*work*/) {}
  virtual void launch(std::span<const Work> works, Launcher& launcher) = 0;
  virtual Estimate estimate(const Work& work) const = 0;
};

struct Resources;
class Rings;
class Windows;

std::unique_ptr<Collectives> make_solo_collectives(Device& device);
std::unique_ptr<Collectives> make_mesh_collectives(Resources& resources, const Rings& rings, const Windows& windows);
std::unique_ptr<Collectives> make_level_collectives(Resources& resources, Rings& rings);

}  // namespace tutti
