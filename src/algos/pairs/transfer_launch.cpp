#include "algos/pairs/transfer_launch.hpp"

#include <algorithm>
#include <cstring>

#include "algos/pairs/kernel.hpp"
#include "protocols/names.hpp"

namespace tutti {

static_assert(sizeof(TransferArguments) <= 4096 && sizeof(P2pQueue) % 8 == 0 && sizeof(Transfer) % 8 == 0);

std::vector<Call> calls_of(std::span<const PlannedCall> calls) {
  std::vector<Call> plain;
  plain.reserve(calls.size());
  for (const PlannedCall& planned : calls) plain.push_back(planned.work.call);
  return plain;
}

std::vector<Call> copies_to_self(std::span<const Call> transfers, int rank) {
  std::vector<Call> copies;
  std::vector<const Call*> receives;
  for (const Call& call : transfers) {
    if (call.signature.peer != rank) continue;
    if (call.signature.kind == Kind::Send)
      copies.push_back(call);
    else
      receives.push_back(&call);
  }
  if (copies.size() != receives.size())
    fail(ncclInvalidUsage,
         "rank {} has {} sends to itself but {} receives from itself. Each needs its partner in the same group", rank,
         copies.size(), receives.size());
  for (std::size_t i = 0; i < copies.size(); ++i) {
    Call& copy = copies[i];
    if (copy.bytes() != receives[i]->bytes())
      fail(ncclInvalidUsage, "rank {} matched {} with {}, which differs in size", rank, describe(copy.signature),
           describe(receives[i]->signature));
    copy.recv = receives[i]->recv;
  }
  return copies;
}

void connect_transfers(Connections& connections, std::span<const Call> transfers, RingSet set) {
  if (transfers.size() > kMaxTransfersPerGroup)
    fail(ncclInvalidUsage, "a group holds {} sends and receives for one communicator; the limit is {}",
         transfers.size(), kMaxTransfersPerGroup);
  copies_to_self(transfers, connections.resources.control.rank());
  connections.rings.connect(transfers, set);
}

TransferLaunch::TransferLaunch(const Connections& connections, int max_blocks)
    : connections_(connections),
      max_blocks_(max_blocks),
      arguments_{.context = connections.resources.context(), .proxy = connections.resources.proxy_queue()} {}

TransferLaunch::TransferLaunch(const Connections& connections, std::span<const Call> transfers, RingSet set,
                               int max_blocks)
    : TransferLaunch(connections, max_blocks) {
  arguments_.logs_transfers = set == RingSet::Sends;
  const int rank = arguments_.context.rank;
  std::vector<const Call*> calls;
  for (const Call& call : transfers)
    if (call.signature.peer != rank) calls.push_back(&call);
  const auto ring_of = [](const Call* call) { return std::pair(call->signature.kind, call->signature.peer); };
  std::ranges::stable_sort(calls, {}, ring_of);

  for (auto first = calls.begin(), last = first; first != calls.end(); first = last) {
    last = std::find_if(first, calls.end(), [&](const Call* call) { return ring_of(call) != ring_of(*first); });
    add_one_way({first, last}, set);
  }
  for (const Call& copy : copies_to_self(transfers, rank)) add_copy(copy.recv, copy.send, copy.bytes());
}

void TransferLaunch::add_one_way(std::span<const Call* const> calls, RingSet set) {
  const Rings& rings = connections_.rings;
  const int peer = calls[0]->signature.peer;
  const Direction direction = calls[0]->signature.kind == Kind::Send ? Direction::Send : Direction::Receive;
  const auto transfer_of = [&](const Call* call) {
    return Transfer{direction == Direction::Send ? const_cast<std::byte*>(call->send) : call->recv, nullptr,
                    call->bytes(), call->signature.type, rings.takes_fifo(call->signature)};
  };
  const auto takes = [&](RingSet one) {
    return [&rings, set, one](const Call* call) { return rings.set_for(call->signature, set) == one; };
  };

  // The peer may group them otherwise, and the watchdog compares the two logs entry by entry.
  const bool takes_both = std::ranges::any_of(calls, takes(RingSet::Bulk)) && std::ranges::any_of(calls, takes(set));
  if (takes_both) {
    queues_.push_back({.connector = {.peer = peer},
                       .direction = direction,
                       .first_transfer = static_cast<std::int32_t>(transfers_.size()),
                       .transfers = static_cast<std::int32_t>(calls.size())});
    std::ranges::transform(calls, std::back_inserter(transfers_), transfer_of);
  }
  for (const RingSet one : {set, RingSet::Bulk}) {
    if (std::ranges::none_of(calls, takes(one))) continue;
    P2pQueue ring = rings.queue(peer, direction, one);
    ring.is_logged_elsewhere = takes_both;
    for (const Call* call : calls)
      if (takes(one)(call)) add(ring, transfer_of(call));
  }
  if (std::ranges::any_of(calls, [&](const Call* call) { return rings.takes_fifo(call->signature); })) add_fifo_queue();
}

void TransferLaunch::add_fifo_queue() {
  const P2pQueue& ring = queues_.back();
  P2pQueue fifo = connections_.rings.fifo_queue(ring.connector.peer, ring.direction);
  fifo.is_logged_elsewhere = true;
  fifo.first_transfer = ring.first_transfer;
  fifo.transfers = ring.transfers;
  queues_.push_back(fifo);
}

void TransferLaunch::add(const P2pQueue& ring, Transfer transfer) {
  if (queues_.empty() || queues_.back().cursors != ring.cursors)
    queues_.emplace_back(ring).first_transfer = static_cast<std::int32_t>(transfers_.size());
  P2pQueue& queue = queues_.back();
  if (transfer.takes_fifo) {
    transfer.piece_bytes = Fifos::tile_bytes(transfer.bytes);
  } else {
    if (transfer.piece_bytes == 0) transfer.piece_bytes = queue.shape.piece_bytes(transfer.bytes);
    const auto pieces =
        std::clamp<std::int64_t>(divide_up(transfer.bytes, transfer.piece_bytes), 1, queue.shape.channels);
    queue.tasks = std::max(queue.tasks, static_cast<std::uint16_t>(pieces));
  }
  ++queue.transfers;
  transfers_.push_back(transfer);
}

void TransferLaunch::add_copy(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (to != from) add(connections_.rings.queue(arguments_.context.rank, Direction::Self), {to, from, bytes});
}

void TransferLaunch::log(const Signature& collective) {
  arguments_.logs_collective = true;
  arguments_.collective = collective;
}

void TransferLaunch::launch(Launcher& launcher) {
  if (empty()) return;
  lay_out(launcher);
  launch_pass(Pass::Whole, launcher);
}

void TransferLaunch::start(Launcher& launcher, bool keeps_moving) {
  if (empty()) return;
  const Resources& resources = connections_.resources;
  arguments_.flags = resources.workspace->at<PassFlags>(resources.plan.local.pass_flags);
  arguments_.may_be_in_the_way = resources.device.info().backend == Backend::Cuda;
  lay_out(launcher);
  launch_pass(Pass::Before, launcher);
  if (!keeps_moving) return;
  beside_ = std::make_unique<TransferArguments>(arguments_for(Pass::Beside));
  launcher.launch_beside({kernel(), 1, resources.plan.limit.warps, beside_.get(), false});
  const GateKernel::Arguments gate{arguments_.flags};
  if (arguments_.may_be_in_the_way) launcher.launch({gate_kernel, 1, 1, &gate, false});
}

void TransferLaunch::finish(Launcher& launcher) {
  if (empty()) return;
  if (beside_) {
    const std::uint64_t ended = 1;
    auto* const flag = reinterpret_cast<std::byte*>(&arguments_.flags->collectives_ended);
    upload(std::as_bytes(std::span(&ended, 1)), flag, launcher);
    launcher.rejoin();
  }
  launch_pass(Pass::After, launcher);
}

void TransferLaunch::lay_out(Launcher& launcher) {
  int tasks = 0;
  for (const P2pQueue& queue : queues_) tasks += queue.tasks;
  blocks_ = spread_warps(tasks, connections_.resources.plan.limit.capped(max_blocks_));
  arguments_.spare_warps = tasks < blocks_.all_warps() ? 1 : 0;
  arguments_.tasks = tasks;
  arguments_.queues = static_cast<int>(queues_.size());
  arguments_.interleaved =
      std::ranges::all_of(queues_, [&](const P2pQueue& queue) { return queue.tasks == queues_[0].tasks; });

  const auto queues = std::as_bytes(std::span(queues_)), transfers = std::as_bytes(std::span(transfers_));
  if (queues.size() + transfers.size() <= kInlineTableBytes) {
    std::ranges::copy(transfers, std::ranges::copy(queues, arguments_.table).out);
    return;
  }
  const auto& offsets = connections_.resources.plan.local;
  std::byte* const table =
      connections_.resources.workspace->at(arguments_.logs_transfers ? offsets.table : offsets.collective_table);
  arguments_.uploaded = table;
  upload(queues, table, launcher);
  upload(transfers, table + queues.size(), launcher);
}

void TransferLaunch::upload(std::span<const std::byte> bytes, std::byte* to, Launcher& launcher) const {
  for (std::size_t at = 0; at < bytes.size(); at += kInlineTableBytes) {
    const std::size_t count = std::min<std::size_t>(bytes.size() - at, kInlineTableBytes);
    UploadKernel::Arguments arguments{to + at, static_cast<int>(count / sizeof(std::uint64_t))};
    std::memcpy(arguments.word, bytes.data() + at, count);
    launcher.launch({upload_kernel, 1, kMaxWarpsPerBlock, &arguments, false});
  }
}

/// The last pass logs, so that the log has one writer at a time and its newest entry is the call that is waiting.
TransferArguments TransferLaunch::arguments_for(Pass pass) const {
  TransferArguments arguments = arguments_;
  arguments.pass = pass;
  arguments.logs_transfers &= arguments.is_last_pass();
  return arguments;
}

void TransferLaunch::launch_pass(Pass pass, Launcher& launcher) const {
  const TransferArguments arguments = arguments_for(pass);
  launcher.launch(
      {kernel(), blocks_.count, blocks_.warps, &arguments, arguments.uploaded == nullptr && blocks_.may_overlap()});
}

Kernel TransferLaunch::kernel() const {
  if (std::ranges::any_of(queues_, &P2pQueue::is_fifo)) return fifo_transfers_kernel;
  const bool only_lines = std::ranges::all_of(queues_, [](const P2pQueue& queue) { return queue.shape.lines; });
  return only_lines ? line_transfers_kernel : transfers_kernel;
}

}  // namespace tutti
