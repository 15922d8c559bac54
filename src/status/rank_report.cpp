#include "status/rank_report.hpp"

#include <cmath>

#include "transport/bootstrap/frame.hpp"

namespace tutti {
namespace {

/// Shares and seconds travel as whole thousandths, which cannot be NaN.
std::uint64_t thousandths(double value) { return static_cast<std::uint64_t>(std::llround(value * 1000)); }
double read_thousandths(Reader& reader) { return static_cast<double>(reader.plain<std::uint64_t>()) / 1000; }

void write(Writer& writer, const Activity& activity) {
  writer.plain(activity.state).plain<std::int32_t>(activity.error_code).words(activity.error).words(activity.last_call);
  writer.plain(activity.collectives).plain(activity.calls);
  writer.plain(thousandths(activity.waiting_seconds)).plain(thousandths(activity.wait_share));
  writer.plain(static_cast<std::uint32_t>(activity.awaited.size()));
  for (const int rank : activity.awaited) writer.plain(rank);
}

Activity read_activity(Reader& reader, int size) {
  Activity activity{.state = reader.up_to(RankState::Left),
                    .error_code = static_cast<ncclResult_t>(reader.up_to<std::int32_t>(ncclNumResults - 1)),
                    .error = reader.words(),
                    .last_call = reader.words(),
                    .collectives = reader.plain<std::uint64_t>(),
                    .calls = reader.plain<CallCounts>(),
                    .waiting_seconds = read_thousandths(reader),
                    .wait_share = read_thousandths(reader)};
  for (auto left = reader.plain<std::uint32_t>(); left > 0; --left) activity.awaited.push_back(reader.up_to(size - 1));
  return activity;
}

void write(Writer& writer, const NetworkHealth& network) {
  writer.plain(network.links).plain(static_cast<std::uint32_t>(network.notable.size()));
  for (const LinkHealth& link : network.notable) {
    writer.plain(link.peer).words(link.devices).plain(link.is_broken).plain(link.times_healed).words(link.last_cause);
    writer.plain(thousandths(link.backlog_share));
  }
}

NetworkHealth read_network(Reader& reader, int size) {
  NetworkHealth network{reader.up_to(size)};
  for (int left = reader.up_to(network.links); left > 0; --left)
    network.notable.push_back({reader.up_to(size - 1), reader.words(), reader.flag(), reader.plain<std::uint64_t>(),
                               reader.words(), read_thousandths(reader)});
  return network;
}

}  // namespace

Bytes encode(const std::vector<RankReport>& reports) {
  Writer writer;
  for (const RankReport& report : reports) {
    writer.plain(report.communicator).bytes(report.name.substr(0, kMaxTextBytes)).plain(report.size).plain(report.rank);
    writer.words(report.host).plain(report.pid).plain(report.device);
    write(writer, report.activity);
    write(writer, report.network);
  }
  return writer.take();
}

std::vector<RankReport> decode_rank_reports(std::string_view bytes) {
  std::vector<RankReport> reports;
  for (Reader reader(bytes); !reader.rest().empty();) {
    RankReport& report = reports.emplace_back();
    report.communicator = reader.plain<std::uint64_t>();
    report.name = reader.bytes();
    report.size = reader.up_to(kMaxRanks);
    report.rank = reader.up_to(report.size - 1);
    report.host = reader.words();
    report.pid = reader.plain<int>();
    report.device = reader.plain<int>();
    report.activity = read_activity(reader, report.size);
    report.network = read_network(reader, report.size);
  }
  return reports;
}

}  // namespace tutti
