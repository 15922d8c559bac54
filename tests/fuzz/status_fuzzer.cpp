// What a RAS client sends, and the reports that peers send, through to both printed forms.
#include "fuzz.hpp"
#include "status/job_status.hpp"
#include "status/ras_protocol.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  Reader reader(input);
  const std::size_t piece = reader.plain<std::uint8_t>();
  if (piece != 0) {
    for (RasConversation conversation; !reader.rest().empty();)
      check(conversation.feed(reader.raw(std::min(piece, reader.rest().size()))).find('\033') == std::string::npos);
    return;
  }
  JobStatus job;
  for (const RankReport& report : decode_rank_reports(reader.rest())) {
    if (report.size > 64) return;  // Only slower.
    job.add(report);
  }
  job.list_missing();
  check(text_report(job, true).find('\033') == std::string::npos);
  check(!json_report(job).empty());
}

}  // namespace tutti
