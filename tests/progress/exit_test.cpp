// Programs call the library from atexit handlers and destructors, after their thread's thread_local objects have gone.
#include <cstdlib>
#include <thread>

#include "order.hpp"

namespace tutti::test {
namespace {

/// Leaves a message too long to fit inside a std::string, and a group's vectors with something in them.
void use_what_each_thread_keeps(const Member& member, Array<int> values, cudaStream_t stream) {
  add_up(member, values, stream);
  grouped([&] { add_up(member, values, stream); });
  if (!refused(ncclCommCount(member.comm, nullptr), ncclInvalidArgument, "count is NULL")) throw Failure("no message");
}

struct LastWords {
  Member member;
  Array<int> values{};
  int expected = 0;

  /// Exits with a failure unless all is well.
  void say() const {
    int sum = 0;
    use_what_each_thread_keeps(member, values, nullptr);
    device().copy(&sum, values.data, sizeof sum, nullptr);
    if (sum != expected) std::_Exit(EXIT_FAILURE);
  }
};

TEST(Exit, AnAtexitHandlerGetsItsSumAndItsErrors) {
  run_as_processes(spread(2), {}, [](Rank& rank) {
    static LastWords last;
    static const Memory* const memory = new Memory(device().allocate(sizeof(int), MemoryKind::Plain));
    last = {static_cast<const Member&>(rank), {reinterpret_cast<int*>(memory->data.get()), 1}, 16};
    rank.write(last.values, {1});
    use_what_each_thread_keeps(rank, last.values, rank.stream);
    rank.barrier();
    std::atexit([] {
      last.say();
      NCCL_OK(ncclCommDestroy(last.member.comm));
    });
    std::exit(EXIT_SUCCESS);  // It is the exiting thread's objects that are destroyed.
  });
}

TEST(Exit, SoDoesTheDestructorOfAThreadLocalObject) {
  struct AtThreadExit {
    LastWords last;
    ~AtThreadExit() { last.say(); }
  };
  Job(spread(1)).run([](Rank& rank) {
    const auto values = rank.array<int>({5});
    std::thread([&] {
      thread_local const AtThreadExit made_first{{static_cast<const Member&>(rank), values, 5}};
      use_what_each_thread_keeps(rank, values, rank.stream);
    }).join();
    EXPECT_EQ(rank.read(values)[0], 5);
  });
}

}  // namespace
}  // namespace tutti::test
