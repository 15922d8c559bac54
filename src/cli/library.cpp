#include "cli/library.hpp"

#include <dlfcn.h>

#include <array>
#include <filesystem>

#include "base/error.hpp"
#include "built.hpp"
#include "protocols/names.hpp"

namespace tutti::cli {

std::string library_path() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const auto installed = folder / kLibraryFolderFromCommand;
  // The others are where it lies in a packed copy, and in a build.
  for (const auto& place : {installed, folder, folder / "../shim"})
    if (const auto file = (place / "libnccl.so.2").lexically_normal(); exists(file)) return file;
  fail(ncclSystemError, "there is no libnccl.so.2 in {}. Install Tutti again",
       quote(installed.lexically_normal().string()));
}

Kind kind_of(bench::Collective collective) {
  constexpr std::array kKinds{Kind::AllReduce, Kind::AllGather, Kind::ReduceScatter, Kind::Broadcast, Kind::AllToAll,
                              Kind::Send,      Kind::Reduce,    Kind::Gather,        Kind::Scatter};
  return kKinds.at(static_cast<std::size_t>(collective));
}

Library::Library() : api_(bench::NcclApi::load(library_path())) {
  Dl_info loaded{};  // If the file was preloaded, this is a copy of it, and communicators are of one copy only.
  dladdr(reinterpret_cast<void*>(api_.CommInitRank.address), &loaded);
  void* const handle = dlopen(loaded.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  const auto find = [&](auto& function) {
    function.address = reinterpret_cast<decltype(function.address)>(dlsym(handle, function.name));
  };
  find(init_all_);
  find(get_layout_);
  find(explain_);
  find(pool_supported_);
}

Layout Library::layout_of(ncclComm_t comm) const {
  tuttiLayout_t layout{};
  api_.call(get_layout_, comm, &layout);
  return {layout.device, layout.ranks, layout.hosts, layout.gpus, layout.link, layout.network};
}

tuttiChoice_t Library::explain(ncclComm_t comm, Kind kind, std::size_t count, ncclDataType_t type) const {
  tuttiChoice_t choice{};
  api_.call(explain_, comm, name_of(kind).data(), count, type, &choice);
  return choice;
}

bool Library::allows_direct(ncclComm_t comm) const {
  int supported = 0;
  api_.call(pool_supported_, comm, &supported);
  return supported != 0;
}

Layout Library::layout_between(int one, int other) const {
  std::array<ncclComm_t, 2> comms{};
  api_.call(init_all_, comms.data(), 2, std::array{one, other}.data());
  Layout layout = layout_of(comms[0]);
  for (ncclComm_t comm : comms) api_.call(api_.CommDestroy, comm);
  return layout;
}

}  // namespace tutti::cli
