#include "transport/bootstrap/join.hpp"

#include <poll.h>

#include <thread>

namespace tutti {
namespace {

using namespace std::chrono_literals;

/// Lets the rendezvous, which can name the missing ranks, give up first.
constexpr auto kExtraPatience = 3s;
constexpr double kReportSeconds = 1;

[[noreturn]] void fail_without_verdict(const Invitation& invitation, std::optional<DisconnectReason> reason) {
  const std::string where = describe(invitation.address);
  if (invitation.from_setting)
    fail(ncclRemoteError, "rank 0 did not answer at NCCL_COMM_ID={} within TUTTI_INIT_SECONDS", where);
  if (!reason)
    fail(ncclRemoteError, "the process that made the unique id ({}) did not answer within TUTTI_INIT_SECONDS",
         invitation.maker);
  if (*reason == DisconnectReason::Closed)
    fail(ncclRemoteError,
         "the process that made the unique id ({}) is not serving it at {}. It has exited, or the id was used already "
         "or is older than TUTTI_INIT_SECONDS",
         invitation.maker, where);
  fail(ncclRemoteError,
       "cannot reach the process that made the unique id ({}) at {}. Check NCCL_SOCKET_IFNAME there, and any firewall",
       invitation.maker, where);
}

Message ask_rendezvous(Calls& calls, const Invitation& invitation, const Message& question, Clock::time_point deadline,
                       const Fault& fault) {
  for (std::chrono::milliseconds pause = 1ms;; pause = std::min(2 * pause, 100ms)) {
    const auto call = calls.call(invitation.address, invitation.secret);
    call->send(question);
    if (std::optional<Message> reply = call->await(fault, deadline)) return std::move(*reply);
    // With NCCL_COMM_ID, rank 0 may not have started yet.
    if (!invitation.from_setting || Clock::now() >= deadline)
      fail_without_verdict(invitation, call->disconnect_reason());
    std::this_thread::sleep_for(pause);
    fault.check();
  }
}

Message wait_at_relay(Calls& calls, const Invitation& invitation, const Member& relay, Clock::time_point deadline,
                      const Fault& fault) {
  const auto call = calls.call(relay);
  call->send({MessageKind::LookUp, kVerdictKey});
  if (std::optional<Message> verdict = call->await(fault, deadline)) return std::move(*verdict);

  // The relay may have left because of a failure, which the rendezvous knows.
  const auto rpc = calls.call(invitation.address, invitation.secret);
  rpc->send({MessageKind::Orphaned, encode(relay)});
  if (std::optional<Message> verdict = rpc->await(fault, Clock::now() + kExtraPatience)) return std::move(*verdict);
  return refusal({ncclRemoteError, describe(relay, call->disconnect_reason().value_or(DisconnectReason::Silent))});
}

}  // namespace

Message await_verdict(Calls& calls, const Invitation& invitation, const Application& application, const Fault& fault) {
  const Clock::time_point deadline = Clock::now() + application.patience + kExtraPatience;
  Message reply = ask_rendezvous(calls, invitation, {MessageKind::Apply, encode(application)}, deadline, fault);
  if (reply.kind != MessageKind::Redirect) return reply;
  return wait_at_relay(calls, invitation, decode_member(reply.body), deadline, fault);
}

void report_failure(const Invitation& invitation, const Application& application) noexcept {
  try {
    const Fault none;
    Connection connection(connect_to(invitation.address, kReportSeconds, none), false);
    connection.greet({.from = application.member.rank, .secret = invitation.secret});
    connection.send({MessageKind::Apply, encode(application)});
    // The reply comes after the waiting ranks were told, which matters if this process hosts the rendezvous and exits.
    wait_for(connection.socket(), POLLIN, kReportSeconds, none);
  } catch (...) {
    log::info("cannot tell the other ranks that this one failed: {}", current_error().what());
  }
}

}  // namespace tutti
