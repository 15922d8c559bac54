// One rank of a program written for release a5f4843, and compiled against that release's headers. It is not updated
// when the headers change. Rank 0 writes the unique id to its standard output, and the others read it from their input.
#include <nccl.h>
#include <tutti/layout.h>
#include <tutti/tuner.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <string>
#include <tutti/tutti.hpp>
#include <vector>

#define EXPECT(condition) \
  if (!(condition)) throw std::runtime_error("line " + std::to_string(__LINE__) + ": " #condition)

namespace {

using tutti::check;
using Numbers = std::vector<int>;

struct Place {
  ncclComm_t comm;
  int rank;
  int size;

  int right() const { return (rank + 1) % size; }
  int left() const { return (rank + size - 1) % size; }
  int partner() const { return size - 1 - rank; }
  int sum_of_ranks() const { return size * (size - 1) / 2; }
};

Numbers counting(std::size_t count, int first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

bool holds(const void* memory, const Numbers& numbers) {
  return std::equal(numbers.begin(), numbers.end(), static_cast<const int*>(memory));
}

void use_collectives(const Place& my, int count) {
  const int all = count * my.size;
  const Numbers mine = counting(all, my.rank);
  Numbers sums(all);
  for (int i = 0; i < all; ++i) sums[i] = i * my.size + my.sum_of_ranks();

  Numbers got(all);
  check(ncclAllReduce(mine.data(), got.data(), all, ncclInt32, ncclSum, my.comm, nullptr));
  EXPECT(got == sums);
  check(ncclBroadcast(mine.data(), got.data(), all, ncclInt32, 1, my.comm, nullptr));
  EXPECT(got == counting(all, 1));
  check(ncclReduce(mine.data(), got.data(), all, ncclInt32, ncclMax, 0, my.comm, nullptr));
  EXPECT(my.rank != 0 || got == counting(all, my.size - 1));

  Numbers shard(count);
  check(ncclReduceScatter(mine.data(), shard.data(), count, ncclInt32, ncclSum, my.comm, nullptr));
  check(ncclAllGather(shard.data(), got.data(), count, ncclInt32, my.comm, nullptr));
  EXPECT(got == sums);

  check(ncclAlltoAll(mine.data(), got.data(), count, ncclInt32, my.comm, nullptr));
  for (int from = 0; from < my.size; ++from) EXPECT(holds(&got[from * count], counting(count, my.rank * count + from)));

  check(ncclGroupStart());
  check(ncclSend(mine.data(), all, ncclInt32, my.right(), my.comm, nullptr));
  check(ncclRecv(got.data(), all, ncclInt32, my.left(), my.comm, nullptr));
  check(ncclGroupEnd());
  EXPECT(got == counting(all, my.left()));
}

void use_structures(const Place& my) {
  ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
  check(ncclCommQueryProperties(my.comm, &properties));
  EXPECT(properties.rank == my.rank && properties.nRanks == my.size);

  tuttiLayout_t layout;
  check(tuttiCommGetLayout(my.comm, &layout));
  EXPECT(layout.ranks == my.size && std::string(layout.network) == (layout.hosts > 1 ? "tcp" : "none"));

  tuttiChoice_t choice;
  check(tuttiCommExplain(my.comm, "AllReduce", 1000, ncclFloat32, &choice));
  EXPECT(choice.algorithm[0] != '\0' && choice.blocks > 0 && choice.microseconds > 0);

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 2;
  ncclComm_t reversed = nullptr;
  check(ncclCommSplit(my.comm, 0, -my.rank, &reversed, &config));
  const ncclCollConfig_t options = NCCL_COLLCONFIG_INITIALIZER;
  Numbers order(my.size);
  check(ncclAllGatherConfig(&my.rank, order.data(), 1, ncclInt32, reversed, nullptr, &options));
  EXPECT(std::ranges::equal(Numbers(order.rbegin(), order.rend()), counting(my.size, 0)));
  check(ncclCommDestroy(reversed));
}

/// What a kernel would do. The release's own code runs here, on handles that the new library has filled in.
void use_device_handles(const Place& my) {
  constexpr std::size_t kCount = 1024;
  constexpr std::size_t kBytes = kCount * sizeof(int);
  const tutti::Connection connection(my.comm, my.partner());
  const tutti::RegisteredMemory outbox(my.comm, 4 * kBytes);
  const tutti::RegisteredMemory inbox(my.comm, 4 * kBytes);
  const tutti::HostPort host_port(connection, outbox, inbox);
  const tutti::DeviceToDeviceSemaphore owner(connection);
  const tutti::Port port = host_port.device_handle();
  const tutti::DeviceSemaphore semaphore = owner.device_handle();
  EXPECT(port.peer == my.partner() && port.inbox == inbox.data() && port.remote_bytes == 4 * kBytes);

  // Enough requests to go round the proxy's queue.
  for (int round = 0; round < 400; ++round) {
    const std::size_t at = round % 2 * kBytes;
    std::ranges::copy(counting(kCount, my.rank + round), static_cast<int*>(outbox.data()));
    EXPECT(port.put(at, 0, kBytes) && port.flush() && semaphore.signal() && semaphore.wait());
    EXPECT(holds(port.inbox + at, counting(kCount, my.partner() + round)));
  }

  Numbers unpacked(kCount);
  EXPECT(port.put_packets(2 * kBytes, counting(kCount, -my.rank).data(), kBytes, 7));
  EXPECT(port.get_packets(unpacked.data(), 2 * kBytes, kBytes, 7) && unpacked == counting(kCount, -my.partner()));

  const tutti::HostToDeviceSemaphore from_host(connection);
  std::ranges::copy(counting(kCount, 1000 * my.rank), static_cast<int*>(outbox.data()));
  host_port.put(0, 0, kBytes);
  from_host.signal();
  EXPECT(from_host.device_handle().wait() && holds(port.inbox, counting(kCount, 1000 * my.partner())));
  EXPECT(semaphore.flush());
  tutti::Communicator(my.comm).barrier();
}

void use_host_primitives(const Place& my) {
  const tutti::Environment environment(my.comm, 2 * sizeof(int));
  auto* const words = static_cast<int*>(environment.segment.data());
  words[0] = my.rank;
  environment.segment.write(0, my.right(), sizeof(int), sizeof(int));
  environment.segment.notify(my.right(), 5, 42);
  const auto taken = environment.segment.wait(my.left(), 0, TUTTI_NOTIFICATIONS);
  EXPECT(taken && taken->id == 5 && taken->value == 42 && words[1] == my.left());

  const tutti::HostToHostSemaphore semaphore(tutti::Connection(my.comm, my.partner()));
  semaphore.signal();
  EXPECT(semaphore.wait() && !semaphore.poll());

  const tutti::Pool pool(my.comm, 1 << 16);
  const tutti::Buffer buffer = pool.allocate(sizeof(int));
  EXPECT(buffer.size == sizeof(int) && pool.get(buffer.handle).address == buffer.address);
  *static_cast<int*>(buffer.address) = my.rank;
  check(ncclAllReduce(buffer.address, buffer.address, 1, ncclInt32, ncclSum, my.comm, nullptr));
  EXPECT(holds(buffer.address, {my.sum_of_ranks()}));
  environment.runtime.barrier();
}

/// The release's waiting code must see the new library's stop flag.
void abort_under_a_device_handle(const Place& my) {
  const tutti::DeviceToDeviceSemaphore owner(tutti::Connection(my.comm, my.partner()));
  const tutti::DeviceSemaphore semaphore = owner.device_handle();
  tutti::Communicator(my.comm).barrier();
  check(ncclCommAbort(my.comm));
  EXPECT(!semaphore.wait());
}

void run(int rank, int size) {
  ncclUniqueId id;
  if (rank == 0) {
    check(ncclGetUniqueId(&id));
    std::cout.write(id.internal, sizeof id.internal).flush();
  } else {
    std::cin.read(id.internal, sizeof id.internal);
  }
  Place my{nullptr, rank, size};
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.commName = "released client";
  check(ncclCommInitRankConfig(&my.comm, size, id, rank, &config));
  for (const int count : {3, 50'000}) use_collectives(my, count);
  use_structures(my);
  use_device_handles(my);
  use_host_primitives(my);
  abort_under_a_device_handle(my);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 3) throw std::runtime_error("usage: client RANK SIZE");
    run(std::stoi(arguments[1]), std::stoi(arguments[2]));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
