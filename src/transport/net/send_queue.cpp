#include "transport/net/send_queue.hpp"

namespace tutti {
namespace {

constexpr std::uint64_t kOpsPerConfirmation = 1024;

}  // namespace

void SendQueue::push(const Network::Route& route, Request request, RequestRing::Receipt receipt) {
  if (request.bytes != 0) regions_.require(route.source, request.source, request.bytes);
  for (; request.bytes > kLongestOp; request.bytes -= kLongestOp) {
    ops_.push_back({route, {.source = request.source, .target = request.target, .bytes = kLongestOp}});
    request.source += kLongestOp;
    request.target += kLongestOp;
  }
  ops_.push_back({route, request, receipt});
}

bool SendQueue::is_confirmation_due() const {
  return released_ - first_ >= kOpsPerConfirmation || copied_bytes_ >= kMostCopiedBytes / 4;
}

const std::byte* SendQueue::lasting_payload(std::uint64_t number) {
  Op& op = ops_[number - first_];
  const Request& put = op.request;
  if (op.copy) return op.copy.get();
  if (op.route.source_outlasts_delivery && !regions_.is_on_gpu(op.route.source))
    return regions_.require(op.route.source, put.source, put.bytes);
  if (copied_bytes_ + put.bytes > kMostCopiedBytes) return nullptr;
  auto copy = std::make_unique_for_overwrite<std::byte[]>(put.bytes);
  regions_.read(op.route.source, put.source, {copy.get(), put.bytes});
  op.copy = std::move(copy);
  copied_bytes_ += put.bytes;
  return op.copy.get();
}

void SendQueue::release(std::uint64_t number) {
  for (; released_ < number; ++released_)
    if (const std::optional<RequestRing::Receipt>& receipt = (*this)[released_].receipt) receipt->finish();
}

void SendQueue::confirm(std::uint64_t number) {
  release(number);
  for (; first_ < number; ops_.pop_front()) {
    const Op& op = ops_.front();
    ++first_;
    if (op.copy) copied_bytes_ -= op.request.bytes;
    if (op.request.signal != Request::kNoSignal) signals_dropped_ = first_;
  }
}

}  // namespace tutti
