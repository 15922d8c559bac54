#include "bench/processes.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <exception>
#include <vector>

namespace tutti::bench {
namespace {

/// Open MPI 3 to 5 share this ABI, in which each predefined handle is the address of a global.
class OpenMpi {
 public:
  static const OpenMpi& instance() {
    static const OpenMpi mpi;
    return mpi;
  }

 private:
  template <class Pointer = void*>
  static Pointer find(const char* name) {
    static void* const library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);  // Its own plugins need GLOBAL.
    void* const address = library == nullptr ? nullptr : dlsym(library, name);
    if (address == nullptr) throw std::runtime_error(text("cannot find {} in Open MPI's libmpi.so.40", name));
    return reinterpret_cast<Pointer>(address);
  }

 public:
  static constexpr int kThreadFunneled = 1;
  void* const in_place = reinterpret_cast<void*>(1);
  void* const world = find("ompi_mpi_comm_world");
  void* const bytes = find("ompi_mpi_byte");
  void* const floats = find("ompi_mpi_float");
  void* const doubles = find("ompi_mpi_double");
  void* const sum = find("ompi_mpi_op_sum");
  void* const maximum = find("ompi_mpi_op_max");

  // None returns a failure: MPI's default is to end the job.
  using Init = int (*)(int*, char***, int, int*);
  using Finalize = int (*)();
  using AllReduce = int (*)(const void*, void*, int, void*, void*, void*);
  using Broadcast = int (*)(void*, int, void*, int, void*);
  const Init init = find<Init>("MPI_Init_thread");
  const Finalize finalize = find<Finalize>("MPI_Finalize");
  const AllReduce all_reduce = find<AllReduce>("MPI_Allreduce");
  const Broadcast broadcast = find<Broadcast>("MPI_Bcast");
};

class MpiChannel final : public SideChannel {
 public:
  MpiChannel() {
    int provided = 0;
    mpi_.init(nullptr, nullptr, OpenMpi::kThreadFunneled, &provided);
  }

  /// Finalising waits for the other processes, which know nothing of an exception here. mpirun ends them instead.
  ~MpiChannel() override {
    if (std::uncaught_exceptions() == 0) mpi_.finalize();
  }

  void reduce(std::span<double> values, ncclRedOp_t op) override {
    mpi_.all_reduce(mpi_.in_place, values.data(), static_cast<int>(values.size()), mpi_.doubles,
                    op == ncclSum ? mpi_.sum : mpi_.maximum, mpi_.world);
  }

  void broadcast(std::span<char> bytes, int root) override {
    mpi_.broadcast(bytes.data(), static_cast<int>(bytes.size()), mpi_.bytes, root, mpi_.world);
  }

 private:
  const OpenMpi& mpi_ = OpenMpi::instance();
};

int number_from(const char* variable, int otherwise) {
  const char* const value = std::getenv(variable);
  return value == nullptr ? otherwise : std::stoi(value);
}

ncclResult_t mpi_all_reduce(const void* send, void* recv, std::size_t count, ncclDataType_t type, ncclRedOp_t op,
                            ncclComm_t /*comm*/, cudaStream_t stream) {
  if (type != ncclFloat32 || op != ncclSum || count > INT_MAX || stream != nullptr) return ncclInvalidArgument;
  const OpenMpi& mpi = OpenMpi::instance();
  mpi.all_reduce(send == recv ? mpi.in_place : send, recv, static_cast<int>(count), mpi.floats, mpi.sum, mpi.world);
  return ncclSuccess;
}

}  // namespace

Processes::Processes()
    : under_mpirun_(number_from("OMPI_COMM_WORLD_SIZE", 0) > 0),
      index_(number_from("OMPI_COMM_WORLD_RANK", 0)),
      count_(number_from("OMPI_COMM_WORLD_SIZE", 1)),
      index_on_host_(number_from("OMPI_COMM_WORLD_LOCAL_RANK", 0)),
      count_on_host_(number_from("OMPI_COMM_WORLD_LOCAL_SIZE", 1)) {
  if (under_mpirun_) channel_ = std::make_unique<MpiChannel>();
}

Processes::Processes(int index, int count, std::unique_ptr<SideChannel> channel)
    : index_(index), count_(count), channel_(std::move(channel)) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  std::vector<double> hosts(count);
  hosts[index] = static_cast<double>(std::hash<std::string>()(name.data()));
  take_maximum(hosts);
  index_on_host_ = static_cast<int>(std::count(hosts.begin(), hosts.begin() + index, hosts[index]));
  count_on_host_ = static_cast<int>(std::count(hosts.begin(), hosts.end(), hosts[index]));
}

void Processes::take_maximum(std::span<double> values) const {
  if (channel_) channel_->reduce(values, ncclMax);
}

void Processes::take_sum(double& value) const {
  if (channel_) channel_->reduce({&value, 1}, ncclSum);
}

void Processes::take_first(ncclUniqueId& id) const {
  if (channel_) channel_->broadcast(id.internal, 0);
}

void Processes::take_any(std::string& words) const {
  constexpr std::size_t kMaxBytes = 8192;
  if (!channel_) return;
  double from_the_end = words.empty() ? 1 : count_ - index_;
  take_maximum({&from_the_end, 1});
  const int root = count_ - static_cast<int>(from_the_end);
  words.resize(kMaxBytes);
  channel_->broadcast(words, root);
  words = root == 0 ? words.c_str() : text("process {}: {}", root, words.c_str());
}

void Processes::barrier() const {
  double nothing = 0;
  take_sum(nothing);
}

NcclApi Processes::as_library() const {
  if (!under_mpirun_) throw std::runtime_error("MPI can be measured only under mpirun");
  const auto nothing_to_do = [](auto...) { return ncclSuccess; };
  NcclApi api;
  api.GetUniqueId.address = nothing_to_do;
  api.CommDestroy.address = nothing_to_do;
  api.CommAbort.address = nothing_to_do;
  api.CommGetAsyncError.address = nothing_to_do;
  api.CommInitRank.address = [](ncclComm_t*, int ranks, ncclUniqueId, int) {
    return ranks == number_from("OMPI_COMM_WORLD_SIZE", 1) ? ncclSuccess : ncclInvalidUsage;
  };
  api.GetErrorString.address = [](ncclResult_t) {
    return "MPI is measured on host float sums, with one rank a process";
  };
  api.AllReduce.address = mpi_all_reduce;
  return api;
}

}  // namespace tutti::bench
