// One event orders a communicator's work. Each eager launch records it, and waits for it if the stream has changed.
// A graph waits for it before its first kernel and records it after its last, unless graph mixing is off.
#include "backend/cuda/cuda_launcher.hpp"

#include <array>
#include <atomic>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "backend/cuda/graph_edges.hpp"
#include "base/error.hpp"
#include "base/thread.hpp"

namespace tutti {
namespace {

struct CaptureInfo {
  cuuint64_t id = 0;
  CUgraph graph = nullptr;  // Null if the stream is not being captured.
  const CUgraphNode* last_nodes = nullptr;
  std::size_t last_count = 0;

  explicit CaptureInfo(CUstream stream) {
    CUstreamCaptureStatus status{};
    check(get_capture_info(stream, status, id, graph, last_nodes, last_count), "use the stream");
    if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
      fail(ncclInvalidUsage, "the stream's graph capture has already failed");
    if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    id = 0;
    graph = nullptr;
  }
};

/// The capture that all of `streams` are in.
CaptureInfo common_capture(Streams streams) {
  const CaptureInfo info(streams[0]);
  for (CUstream other : streams.subspan(1))
    if (CaptureInfo(other).id != info.id)
      fail(ncclInvalidUsage, "a group's streams must all be captured in the same graph, or none of them");
  return info;
}

/// A stream that leaves the user's for a while.
class Branch {
 public:
  explicit Branch(Gpu& gpu) : stream_(gpu.borrow_stream()), junction_(gpu.context()) {}

  CUstream stream() const { return stream_.get(); }

  CUstream fork(Streams streams) const {
    for (CUstream trunk : streams) junction_.order(trunk, stream_.get());
    return stream_.get();
  }

  void join(Streams streams) const {
    for (CUstream trunk : streams) junction_.order(stream_.get(), trunk);
  }

 private:
  std::shared_ptr<CUstream_st> stream_;
  Event junction_;
};

/// Our part of one graph. The graph owns it, and through it all that the kernels need.
struct Capture {
  cuuint64_t id;
  std::shared_ptr<Launcher> launcher;
  std::shared_ptr<void> counted;  // Among the launcher's live graphs.
  std::set<std::shared_ptr<void>> needed{};
  CUgraphNode last_kernel = nullptr;
  CUstream last_stream = nullptr;
  CUgraphNode record = nullptr;
};

/// CUDA calls this when the graph and its instances are gone, on a thread that may not call CUDA.
void forget_capture(void* pointer) noexcept {
  try {
    start_thread("tutti-release", [pointer] { delete static_cast<std::shared_ptr<Capture>*>(pointer); }).detach();
  } catch (const std::exception&) {
    return;  // With no thread to be had, leaking is all that is safe.
  }
}

class CudaLauncher final : public Launcher, public std::enable_shared_from_this<CudaLauncher> {
 public:
  CudaLauncher(Gpu& gpu, const Settings& settings)
      : gpu_(gpu),
        graph_mixing_(settings.graph_mixing),
        implicit_order_(settings.launch_order_implicit),
        remote_domain_(settings.remote_sync_domain && gpu.info().architecture >= 90),
        order_(gpu.context()),
        junction_(gpu.context()),
        first_uses_(gpu.first_use_mutex()) {
    gpu_.idle_gate().add(*this);
  }

  ~CudaLauncher() override { gpu_.idle_gate().remove(*this); }

  void begin(Streams streams, const std::shared_ptr<void>& needed) override {
    const ContextScope scope(gpu_.context());
    streams_ = streams;
    const CaptureInfo info = common_capture(streams);
    const unsigned long long stream_id = info.graph == nullptr ? id_of(streams[0]) : 0;
    FirstUses::Turn turn = info.graph == nullptr ? first_uses_.take_turn(stream_id) : FirstUses::Turn();
    for (CUstream other : streams.subspan(1)) junction_.order(other, streams[0]);
    follows_wait_ = streams.size() > 1;
    capture_ = nullptr;
    if (info.graph != nullptr)
      begin_captured(info);
    else
      begin_eager(stream_id);
    if (capture_) capture_->needed.insert(needed);
    turn_ = std::move(turn);
  }

  bool is_capturing() const override { return capture_ != nullptr; }

  void launch(const Launch& launch) override {
    const ContextScope scope(gpu_.context());
    const bool follows_wait = std::exchange(follows_wait_, false);
    if (implicit_order_ && !capture_) return launch_in_turn(launch);
    CUlaunchAttribute early{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    early.value.programmaticStreamSerializationAllowed = 1;
    const bool starts_early =
        launch.may_start_early && !follows_wait && gpu_.has_hopper_kernels() && (!capture_ || edges_have_data());
    launch_on(streams_[0], launch, starts_early ? &early : nullptr);
  }

  void launch_beside(const Launch& launch) override {
    const ContextScope scope(gpu_.context());
    const FirstUses::Turn turn = open(beside_);
    launch_on(beside_->fork(streams_.first(1)), launch);
  }

  void rejoin() override {
    const ContextScope scope(gpu_.context());
    if (beside_) beside_->join(streams_.first(1));
    follows_wait_ = true;
  }

  void copy(std::span<const Copy> copies, std::span<const Copy> beside) override {
    const ContextScope scope(gpu_.context());
    follows_wait_ = true;
    if (beside.empty()) return copy_on(streams_[0], copies);
    const FirstUses::Turn turn = open(copying_);
    copy_on(copying_->fork(streams_.first(1)), beside);
    copy_on(streams_[0], copies);
    copying_->join(streams_.first(1));
  }

  void write_and_wait(std::span<const StreamWord> writes, std::span<const StreamWord> waits) override {
    const ContextScope scope(gpu_.context());
    follows_wait_ = true;
    std::vector<CUstreamBatchMemOpParams> steps;
    for (const auto& [word, value] : writes)
      steps.push_back({.writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, device_pointer(word), {value}}});
    for (const auto& [word, value] : waits)
      steps.push_back(
          {.waitValue = {
               CU_STREAM_MEM_OP_WAIT_VALUE_64, device_pointer(word), {.value64 = value}, CU_STREAM_WAIT_VALUE_GEQ}});
    check(driver().cuStreamBatchMemOp(streams_[0], steps.size(), steps.data(), 0), "make the stream wait for peers");
  }

  void mark(cudaEvent_t event) override {
    const ContextScope scope(gpu_.context());
    check(driver().cuEventRecord(event, streams_[0]), "record launchCompletionEvent");
  }

  void end() override {
    const ContextScope scope(gpu_.context());
    const FirstUses::Turn turn = std::move(turn_);
    if (const auto capture = std::exchange(capture_, nullptr))
      end_captured(*capture);
    else
      end_eager();
    for (CUstream other : streams_.subspan(1)) junction_.order(streams_[0], other);
  }

  cudaStream_t fork(Streams streams) override {
    const ContextScope scope(gpu_.context());
    common_capture(streams);
    if (!forked_) forked_.emplace(gpu_);
    return forked_->fork(streams);
  }

  void join(Streams streams) override {
    const ContextScope scope(gpu_.context());
    if (forked_) forked_->join(streams);
  }

  bool idle() override {
    const ContextScope scope(gpu_.context());
    return !unrecorded_ && driver().cuEventQuery(order_.get()) != CUDA_ERROR_NOT_READY;
  }

  void count_backlog_in(std::uint64_t* word) override {
    if (ended_ == nullptr) ended_ = word;  // Otherwise another thread may be reading it.
  }

  bool has_backlog() const override { return live_graphs_.use_count() > 1 || load_relaxed(ended_) != issued_; }

 private:
  /// Gets a branch ready for work.
  FirstUses::Turn open(std::optional<Branch>& branch) {
    if (!branch) branch.emplace(gpu_);
    return capture_ ? FirstUses::Turn() : first_uses_.take_turn(id_of(branch->stream()));
  }

  void launch_on(CUstream stream, const Launch& launch, const CUlaunchAttribute* ordering = nullptr) const {
    std::array<CUlaunchAttribute, 2> attributes;
    unsigned count = 0;
    if (ordering != nullptr) attributes[count++] = *ordering;
    if (remote_domain_) {  // Or fences in the user's kernels would wait for our stores to peers.
      attributes[count] = {.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN};
      attributes[count++].value.memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE;
    }
    const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(launch.blocks),
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = static_cast<unsigned>(launch.warps) * 32,
                                .blockDimY = 1,
                                .blockDimZ = 1,
                                .hStream = stream,
                                .attrs = attributes.data(),
                                .numAttrs = count};
    void* parameter = const_cast<void*>(launch.arguments);
    check(driver().cuLaunchKernelEx(&config, gpu_.function(launch.kernel), &parameter, nullptr), "launch a kernel");
  }

  static void copy_on(CUstream stream, std::span<const Copy> copies) {
    for (const Copy& one : copies)
      check(driver().cuMemcpyAsync(device_pointer(one.to), device_pointer(one.from), one.bytes, stream), "copy memory");
  }

  /// A driver that cannot signal a kernel's start signals its end instead, as it does for NCCL.
  void launch_in_turn(const Launch& launch) {
    gpu_.launch_order().take_turn(streams_[0], [&](const Event& started) {
#if CUDA_VERSION >= 12030
      CUlaunchAttribute signal{.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT};
      signal.value.launchCompletionEvent = {started.get(), 0};
      if (driver_version() >= 12030) return launch_on(streams_[0], launch, &signal);
#endif
      launch_on(streams_[0], launch);
      started.record(streams_[0]);
    });
  }

  /// A replay makes no call to us, so once there is a graph the last stream that we saw proves nothing.
  void begin_eager(unsigned long long stream_id) {
    if (std::exchange(last_stream_id_, stream_id) != stream_id || ever_captured_) order_.hold(streams_[0]);
    const auto passing = gpu_.idle_gate().pass();
    unrecorded_ = true;
  }

  void end_eager() {
    CUresult result = CUDA_SUCCESS;
    if (ended_ != nullptr) result = driver().cuStreamWriteValue32(streams_[0], device_pointer(ended_), ++issued_, 0);
    if (result == CUDA_SUCCESS) result = driver().cuEventRecord(order_.get(), streams_[0]);
    unrecorded_ = false;
    check(result, "mark the end of a call");
  }

  void begin_captured(const CaptureInfo& info) {
    capture_ = find_capture(info.id);
    if (capture_ == nullptr) {
      capture_ = std::make_shared<Capture>(Capture{info.id, shared_from_this(), live_graphs_});
      give_to_graph(info.graph);
      if (!graph_mixing_) return;
      ever_captured_ = true;
      order_.hold(streams_[0], CU_EVENT_WAIT_EXTERNAL);
      follows_wait_ = true;
    } else if (capture_->last_kernel != nullptr && capture_->last_stream != streams_[0]) {
      check(add_capture_dependency(streams_[0], capture_->last_kernel), "order a captured call after the one before");
      follows_wait_ = true;
    }
  }

  void end_captured(Capture& capture) {
    const CaptureInfo info(streams_[0]);
    if (info.last_count != 1 || info.last_nodes[0] == capture.last_kernel) return;
    CUgraphNode kernel = info.last_nodes[0];
    if (graph_mixing_) record_after(kernel, info.graph, capture);
    capture.last_kernel = kernel;
    capture.last_stream = streams_[0];
  }

  /// Moves the graph's one record node behind the newest kernel. A node after every kernel would keep them apart.
  void record_after(CUgraphNode kernel, CUgraph graph, Capture& capture) const {
    if (capture.record == nullptr)
      return check(driver().cuGraphAddEventRecordNode(&capture.record, graph, &kernel, 1, order_.get()),
                   "extend the graph");
    check(remove_edge(graph, capture.last_kernel, capture.record), "extend the graph");
    check(add_edge(graph, kernel, capture.record), "extend the graph");
  }

  std::shared_ptr<Capture> find_capture(cuuint64_t id) {
    std::erase_if(captures_, [](const auto& entry) { return entry.second.expired(); });
    const auto found = captures_.find(id);
    return found == captures_.end() ? nullptr : found->second.lock();
  }

  void give_to_graph(CUgraph graph) {
    auto owner = std::make_unique<std::shared_ptr<Capture>>(capture_);
    CUuserObject object = nullptr;
    check(driver().cuUserObjectCreate(&object, owner.get(), forget_capture, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
          "attach the communicator to the graph");
    captures_[capture_->id] = *owner.release();
    check(driver().cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
          "attach the communicator to the graph");
  }

  Gpu& gpu_;
  bool graph_mixing_;
  bool implicit_order_;
  bool remote_domain_;
  Event order_;
  Event junction_;
  FirstUses first_uses_;
  std::optional<Branch> beside_;
  std::optional<Branch> copying_;
  std::optional<Branch> forked_;
  std::optional<unsigned long long> last_stream_id_;
  bool ever_captured_ = false;
  std::atomic<bool> unrecorded_ = false;  // Eager launches have begun that `order_` does not yet cover.
  std::map<cuuint64_t, std::weak_ptr<Capture>> captures_;

  const std::shared_ptr<void> live_graphs_ = std::make_shared<char>();  // Each holds a copy.
  std::atomic<std::uint32_t> issued_ = 0;
  std::uint64_t* ended_ = nullptr;  // The GPU writes its low half after each eager call.

  // Between begin and end.
  Streams streams_;
  std::shared_ptr<Capture> capture_;
  FirstUses::Turn turn_;
  bool follows_wait_ = false;  // Only a kernel that directly follows another can start early.
};

}  // namespace

std::shared_ptr<Launcher> make_cuda_launcher(Gpu& gpu, const Settings& settings) {
  return std::make_shared<CudaLauncher>(gpu, settings);
}

}  // namespace tutti
