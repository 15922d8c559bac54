#include "transport/bootstrap/join.hpp"

#include <poll.h>

#include <thread>

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// Lets the rendezvous, which can name the missing ranks, give up first.
constexpr auto kGracePeriod = 3s;
constexpr double kReportSeconds = 1;

[[noreturn]] void fail_without_result(const BootstrapHandle& handle, std::optional<DisconnectReason> reason) {
  const std::string where = describe(handle.address);
  if (handle.from_setting)
    fail(ncclRemoteError, "rank 0 did not answer at NCCL_COMM_ID={} within TUTTI_INIT_SECONDS", where);
  if (!reason)
    fail(ncclRemoteError, "the process that made the unique id ({}) did not answer within TUTTI_INIT_SECONDS",
         handle.creator);
  if (*reason == DisconnectReason::Closed)
    fail(ncclRemoteError,
         "the process that made the unique id ({}) is not serving it at {}. It has exited, or the id was used already "
         "or is older than TUTTI_INIT_SECONDS",
         handle.creator, where);
  fail(ncclRemoteError,
       "cannot reach the process that made the unique id ({}) at {}. Check NCCL_SOCKET_IFNAME there, and any firewall",
       handle.creator, where);
}

Message ask_rendezvous(RpcClient& rpc_client, const BootstrapHandle& handle, const Message& request,
                       Clock::time_point deadline, const Fault& fault) {
  for (std::chrono::milliseconds pause = 1ms;; pause = std::min(2 * pause, 100ms)) {
    const auto rpc = rpc_client.open(handle.address, handle.secret);
    rpc->send(request);
    if (std::optional<Message> reply = rpc->await(fault, deadline)) return std::move(*reply);
    // With NCCL_COMM_ID, rank 0 may not have started yet.
    if (!handle.from_setting || Clock::now() >= deadline) fail_without_result(handle, rpc->disconnect_reason());
    std::this_thread::sleep_for(pause);
    fault.check();
  }
}

Message wait_at_relay(RpcClient& rpc_client, const BootstrapHandle& handle, const Member& relay,
                      Clock::time_point deadline, const Fault& fault) {
  const auto rpc = rpc_client.open(relay);
  rpc->send({MessageKind::LookUp, kJoinResultKey});
  if (std::optional<Message> result = rpc->await(fault, deadline)) return std::move(*result);

  // The relay may have left because of a failure, which the rendezvous knows.
  const auto root_rpc = rpc_client.open(handle.address, handle.secret);
  root_rpc->send({MessageKind::RelayLost, encode(relay)});
  if (std::optional<Message> result = root_rpc->await(fault, Clock::now() + kGracePeriod)) return std::move(*result);
  return refusal({ncclRemoteError, describe(relay, rpc->disconnect_reason().value_or(DisconnectReason::Silent))});
}

}  // namespace

Message await_join_result(RpcClient& rpc_client, const BootstrapHandle& handle, const JoinRequest& request,
                          const Fault& fault) {
  const Clock::time_point deadline = Clock::now() + request.timeout + kGracePeriod;
  Message reply = ask_rendezvous(rpc_client, handle, {MessageKind::Join, encode(request)}, deadline, fault);
  if (reply.kind != MessageKind::Redirect) return reply;
  return wait_at_relay(rpc_client, handle, decode_member(reply.body), deadline, fault);
}

void report_failure(const BootstrapHandle& handle, const JoinRequest& request) noexcept {
  try {
    const Fault none;
    Connection connection(connect_to(handle.address, kReportSeconds, none), false);
    connection.set_hello({.from = request.member.rank, .secret = handle.secret});
    connection.send({MessageKind::Join, encode(request)});
    // The reply comes after the waiting ranks were told, which matters if this process hosts the rendezvous and exits.
    wait_for(connection.socket(), POLLIN, kReportSeconds, none);
  } catch (...) {
    log::info("cannot tell the other ranks that this one failed: {}", current_error().what());
  }
}

}  // namespace tutti
