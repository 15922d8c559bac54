#include "bench/harness.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <exception>
#include <thread>

namespace tutti::bench {
namespace {

void set_default(const char* name, const std::string& value) { setenv(name, value.c_str(), 0); }

std::string choose_backend(const Plan& plan) {
  const char* const variable = std::getenv("TUTTI_BACKEND");
  std::string backend = plan.backend.empty() && variable != nullptr ? variable : plan.backend;
  if (backend.empty()) return gpu_count() > 0 ? "cuda" : "host";
  if (backend != "cuda" && backend != "host")
    throw std::runtime_error(text("the backend must be cuda or host, not {}", quote(backend)));
  if (backend == "cuda" && gpu_count() == 0)
    throw std::runtime_error("the cuda backend needs a GPU, its driver, and a benchmark built with nvcc");
  return backend;
}

double copy_speed(Gpu& gpu) {
  constexpr std::size_t kBytes = 256 << 20;
  constexpr int kCopies = 8;
  const Buffer from = gpu.allocate(kBytes);
  const Buffer to = gpu.allocate(kBytes);
  for (const int mark : {0, 1}) {
    for (int copy = 0; copy < kCopies; ++copy) gpu.queue_copy(to.get(), from.get(), kBytes);
    gpu.mark(mark);
  }
  gpu.wait();
  return kBytes * kCopies / gpu.microseconds_after(0);
}

enum class Severity { Fine, Refused, Failed };

struct Result {
  Severity severity = Severity::Fine;
  std::string message;
};

Result attempt(const std::function<void(ThreadRanks)>& step, ThreadRanks thread_ranks) {
  try {
    thread_ranks.front().device->make_current();
    step(thread_ranks);
    return {};
  } catch (const Refusal& refusal) {
    return {Severity::Refused, refusal.what()};
  } catch (const std::exception& error) {
    return {Severity::Failed, error.what()};
  }
}

}  // namespace

Harness::Harness(const Plan& plan, const Processes& processes)
    : processes_(processes), ranks_per_thread_(plan.ranks_per_thread) {
  if (plan.hosts > processes.count())
    throw std::runtime_error(text("{} hosts need at least as many processes under mpirun", plan.hosts));
  if (plan.hosts > 0)
    setenv("NCCL_HOSTID", text("host{}", processes.index() * plan.hosts / processes.count()).c_str(), 1);
  if (processes.count_on_host() == processes.count()) set_default("NCCL_SOCKET_IFNAME", "lo");
  // Streams that shared a hardware queue would wait for each other. Under MPS, so many queues are not to be had.
  if (processes.count() == 1) set_default("CUDA_DEVICE_MAX_CONNECTIONS", "32");

  machine_.backend = choose_backend(plan);
  setenv("TUTTI_BACKEND", machine_.backend.c_str(), 1);
  open_devices(plan);
}

void Harness::open_devices(const Plan& plan) {
  const int own = plan.threads * plan.ranks_per_thread;
  const int gpus = machine_.backend == "cuda" ? gpu_count() : 0;
  for (int local = 0; local < own; ++local) {
    std::unique_ptr<Gpu> gpu = gpus > 0 ? open_gpu((processes_.index_on_host() * own + local) % gpus) : nullptr;
    Gpu* const as_gpu = gpu.get();
    ranks_.push_back({processes_.index() * own + local, ranks_.size(), gpu ? std::move(gpu) : open_host(), as_gpu});
  }
  machine_.model = ranks_.front().device->model();
  machine_.processes = processes_.count();
  machine_.ranks = processes_.count() * own;
  if (gpus > 0) describe_gpus(gpus);
}

void Harness::describe_gpus(int gpus) {
  const int ranks_on_host = processes_.count_on_host() * static_cast<int>(ranks_.size());
  machine_.gpus = std::min(gpus, ranks_on_host);
  machine_.ranks_per_gpu = (ranks_on_host + gpus - 1) / gpus;
  if (machine_.ranks_per_gpu > 1) {
    // Ranks that share a GPU wait for each other's blocks, so all of those must be resident at once.
    const unsigned blocks = std::bit_floor(static_cast<unsigned>(ranks_.front().gpu->multiprocessors()));
    machine_.blocks_per_rank = std::max(1U, blocks / machine_.ranks_per_gpu);
    set_default("NCCL_MULTI_RANK_GPU_ENABLE", "1");
  }
  each_rank([](const Rank& rank) { rank.device->wait(); });  // No process is still starting CUDA during the copies.
  each_rank([&](const Rank& rank) {
    if (rank.number == 0) machine_.copy_speed = copy_speed(*rank.gpu);
  });
}

void Harness::each_thread(const std::function<void(ThreadRanks)>& step) const {
  std::vector<Result> results(ranks_.size() / ranks_per_thread_);
  const auto run = [&](std::size_t thread) {
    results[thread] = attempt(step, ThreadRanks(ranks_).subspan(thread * ranks_per_thread_, ranks_per_thread_));
  };
  {
    std::vector<std::jthread> threads;
    for (std::size_t thread = 1; thread < results.size(); ++thread) threads.emplace_back(run, thread);
    run(0);  // MPI is called only from the thread that started it.
  }
  const Result& worst = *std::max_element(results.begin(), results.end(), [](const Result& left, const Result& right) {
    return left.severity < right.severity;
  });
  auto agreed = static_cast<double>(worst.severity);
  processes_.take_maximum({&agreed, 1});
  const auto severity = static_cast<Severity>(agreed);
  if (severity == Severity::Fine) return;
  std::string message = severity == worst.severity ? worst.message : "";
  processes_.take_any(message);
  if (severity == Severity::Refused) throw Refusal(message);
  throw std::runtime_error(message);
}

void Harness::each_rank(const std::function<void(const Rank&)>& step) const {
  each_thread([&](ThreadRanks thread_ranks) {
    for (const Rank& rank : thread_ranks) {
      rank.device->make_current();
      step(rank);
    }
  });
}

}  // namespace tutti::bench
