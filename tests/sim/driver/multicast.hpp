// Multicast objects. Who has joined one and what each has bound lies in its file, which all its processes map.
#pragma once
#include <span>

#include "allocation.hpp"

namespace sim {

class Team {
 public:
  static std::shared_ptr<Allocation> create(int members, std::size_t bytes, unsigned handle_types);

  explicit Team(std::shared_ptr<File> file);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  std::size_t bytes() const;
  /// In the order in which they joined. Refuses until all have.
  std::vector<int> members() const;

  void add(int gpu);
  void bind(std::size_t offset, const Allocation& memory, std::size_t memory_offset, std::size_t bytes);
  void unbind(int gpu, std::size_t offset, std::size_t bytes);

  /// For kernels: what `gpu` has bound at `offset`, up to the end of that binding. Empty if there is nothing.
  std::span<std::byte> memory_at(int gpu, std::size_t offset);

  /// Of all teams, those that this process has made and not unbound.
  static int count_bindings();

 private:
  struct Shared;

  std::shared_ptr<File> file_;
  Shared* shared_;
  std::map<std::pair<int, std::size_t>, std::shared_ptr<File>> own_bindings_;  // By GPU and offset.
  std::map<ino_t, std::span<std::byte>> views_;                                // Of the members' memory.
};

}  // namespace sim
