#include "comm/transfer_launch.hpp"

#include <algorithm>
#include <cstring>

#include "algos/names.hpp"

namespace tutti {
namespace {

/// A launch with no transfer longer than this lets the next one start early.
constexpr std::int64_t kBriefBytes = 4 << 20;
/// The same, where early blocks would have to share multiprocessors.
constexpr std::int64_t kLightBytes = 1 << 20;

static_assert(sizeof(TransferArguments) <= 4096 && sizeof(Stream) % 8 == 0 && sizeof(Transfer) % 8 == 0);

class Table {
 public:
  Table(const Rings& rings, std::span<const Work> works) {
    const int rank = rings.fabric().control.rank();
    std::vector<const Call*> calls;
    for (const Work& work : works)
      if (work.call.signature.peer != rank) calls.push_back(&work.call);
    const auto stream_of = [](const Call* call) { return std::pair(call->signature.kind, call->signature.peer); };
    std::ranges::stable_sort(calls, {}, stream_of);

    for (std::size_t i = 0; i < calls.size(); ++i) {
      const Call& call = *calls[i];
      const bool sends = call.signature.kind == Kind::Send;
      if (i == 0 || stream_of(calls[i - 1]) != stream_of(&call))
        open(rings.stream(call.signature.peer, sends ? Direction::Send : Direction::Receive));
      add({sends ? const_cast<std::byte*>(call.send) : call.recv, nullptr, call.bytes(), call.signature.type});
    }
    for (const Work& copy : copies_to_self(works, rank)) {
      if (copy.call.send == copy.call.recv) continue;
      if (streams_.empty() || streams_.back().direction != Direction::Self) open(rings.stream(rank, Direction::Self));
      add({copy.call.recv, copy.call.send, copy.call.bytes(), copy.call.signature.type});
    }
  }

  int streams() const { return static_cast<int>(streams_.size()); }
  bool is_brief(bool crowded) const { return longest_ <= (crowded ? kLightBytes : kBriefBytes); }
  bool only_lines() const {
    return std::ranges::all_of(streams_, [](const Stream& stream) { return stream.shape.lines; });
  }

  int tasks() const {
    int total = 0;
    for (const Stream& stream : streams_) total += stream.tasks;
    return total;
  }

  /// The streams, with their tasks dealt out to `warps` in turn, and then the transfers.
  std::vector<std::byte> bytes(int warps) {
    int next = 0;
    for (Stream& stream : streams_)
      stream.first_warp = static_cast<std::uint16_t>(std::exchange(next, (next + stream.tasks) % warps));
    std::vector<std::byte> all;
    for (const auto part : {std::as_bytes(std::span(streams_)), std::as_bytes(std::span(transfers_))})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }

 private:
  void open(Stream stream) {
    stream.first_transfer = static_cast<std::int32_t>(transfers_.size());
    streams_.push_back(stream);
  }

  void add(Transfer transfer) {
    Stream& stream = streams_.back();
    transfer.piece_bytes = stream.shape.piece_bytes(transfer.bytes);
    const auto pieces =
        std::clamp<std::int64_t>(divide_up(transfer.bytes, transfer.piece_bytes), 1, stream.shape.lanes);
    stream.tasks = std::max(stream.tasks, static_cast<std::uint16_t>(pieces));
    ++stream.transfers;
    longest_ = std::max(longest_, transfer.bytes);
    transfers_.push_back(transfer);
  }

  std::vector<Stream> streams_;
  std::vector<Transfer> transfers_;
  std::int64_t longest_ = 0;
};

void upload(const Rings& rings, std::span<const std::byte> table, std::byte* to, Launcher& launcher) {
  for (std::size_t at = 0; at < table.size(); at += kInlineTableBytes) {
    const std::size_t bytes = std::min<std::size_t>(table.size() - at, kInlineTableBytes);
    UploadKernel::Arguments arguments{to + at, static_cast<int>(bytes / sizeof(std::uint64_t))};
    std::memcpy(arguments.word, table.data() + at, bytes);
    launcher.launch({rings.upload_kernel(), 1, kMaxWarpsPerBlock, &arguments, false});
  }
}

}  // namespace

std::vector<Work> copies_to_self(std::span<const Work> transfers, int rank) {
  std::vector<Work> copies;
  std::vector<const Call*> receives;
  for (const Work& work : transfers) {
    if (work.call.signature.peer != rank) continue;
    if (work.call.signature.kind == Kind::Send)
      copies.push_back(work);
    else
      receives.push_back(&work.call);
  }
  if (copies.size() != receives.size())
    fail(ncclInvalidUsage,
         "rank {} has {} sends to itself but {} receives from itself. Each needs its partner in the same group", rank,
         copies.size(), receives.size());
  for (std::size_t i = 0; i < copies.size(); ++i) {
    Call& copy = copies[i].call;
    if (copy.bytes() != receives[i]->bytes())
      fail(ncclInvalidUsage, "rank {} matched {} with {}, which differs in size", rank, describe(copy.signature),
           describe(receives[i]->signature));
    copy.recv = receives[i]->recv;
  }
  return copies;
}

void connect_transfers(Rings& rings, std::span<const Work> transfers) {
  if (transfers.size() > kMaxTransfersPerGroup)
    fail(ncclInvalidUsage, "a group holds {} sends and receives for one communicator; the limit is {}",
         transfers.size(), kMaxTransfersPerGroup);
  copies_to_self(transfers, rings.fabric().control.rank());
  for (const Work& work : transfers) rings.connect(work.call.signature.peer);
}

void launch_transfers(Rings& rings, std::span<const Work> transfers, std::optional<Signature> collective,
                      Launcher& launcher) {
  Table table(rings, transfers);
  if (table.streams() == 0) return;
  const Fabric& fabric = rings.fabric();
  // Tasks wait for each other, so on the host, where blocks take turns, one block must have them all.
  const Blocks limit = fabric.plan.limit.run_at_once() ? fabric.plan.limit : Blocks{};
  const Blocks blocks = spread_warps(table.tasks(), limit.capped(transfers[0].max_blocks));
  const bool crowded = blocks.count > fabric.topology.max_uncrowded_blocks;
  TransferArguments arguments{.context = fabric.context(),
                              .queue = fabric.proxy_queue(),
                              .hand_over = table.is_brief(crowded) && blocks.may_overlap(),
                              .is_collective = collective.has_value(),
                              .one_task_a_warp = table.tasks() <= blocks.all_warps(),
                              .collective = collective.value_or(Signature{}),
                              .streams = table.streams()};
  const std::vector<std::byte> bytes = table.bytes(blocks.all_warps());
  if (bytes.size() <= kInlineTableBytes) {
    std::ranges::copy(bytes, arguments.table);
  } else {
    arguments.uploaded = fabric.workspace->at(fabric.plan.local.table);
    upload(rings, bytes, fabric.workspace->at(fabric.plan.local.table), launcher);
  }
  launcher.launch({rings.transfer_kernel(table.only_lines()), blocks.count, blocks.warps, &arguments,
                   arguments.uploaded == nullptr && blocks.may_overlap()});
}

}  // namespace tutti
