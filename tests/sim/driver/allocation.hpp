// What a handle of cuMemCreate or cuMulticastCreate names, and how it passes between processes.
#pragma once
#include <sys/types.h>

#include "api.hpp"

namespace sim {

inline constexpr std::size_t kGranularity = 2 << 20;
inline constexpr unsigned kFabricHandleType = 0x8;

/// A memfd. A process opens each once, however often it imports it.
class File {
 public:
  /// Lets any process open it, while this one has it open.
  struct Name {
    pid_t process;
    int descriptor;
    ino_t inode;
  };

  /// `gpu` is the owner of the memory, or kNoGpu for a multicast object.
  static std::shared_ptr<File> create(int gpu, std::size_t bytes);
  /// Null if it has gone, or is not ours.
  static std::shared_ptr<File> open(const Name& name);
  static constexpr int kNoGpu = -1;

  File(int descriptor, int gpu) : descriptor(descriptor), gpu(gpu) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  Name name() const;
  std::size_t bytes() const;

  const int descriptor;
  const int gpu;
};

/// Physical memory or a multicast object, which lives while it has a handle or a mapping.
struct Allocation {
  std::shared_ptr<File> file;
  unsigned handle_types;  ///< With which it may be exported. If it was imported, the one that it came by.
  bool is_imported = false;
  bool allows_gpudirect = false;
  int handles = 1;
  std::shared_ptr<class Team> team;  ///< If it is a multicast object.

  int gpu() const { return file->gpu; }
  std::size_t bytes() const;
};

/// Refuses to make memory or an object with these handle types, unless `gpu` can have them.
void require_handle_types(int gpu, unsigned types);

}  // namespace sim
