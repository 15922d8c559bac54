// The profile that rank 0 sends to the others. One that is accepted must survive being written and read again.
#include "fuzz.hpp"
#include "plan/profile.hpp"
#include "transport/bootstrap/wire.hpp"

namespace tutti {

void fuzz(std::string_view input) {
  // The input replaces a stretch of a good profile, since the fuzzer would be slow to spell one.
  static const std::string good =
      to_json({{{"gpu", 4, 1, 4, "nvlink", "none"},
                {{.max_bytes = 1024, .algorithm = "one-shot"}, {.min_bytes = 1025, .max_blocks = 8}}}});
  Reader reader(input);
  const std::size_t at = reader.plain<std::uint16_t>() % good.size();
  const std::size_t length = reader.plain<std::uint8_t>();
  const Profile profile = parse_profile(std::string(good).replace(at, length, reader.rest()), "fuzz.json");
  try {
    check(parse_profile(to_json(profile), "fuzz.json") == profile);
  } catch (const Error&) {
    check(false);
  }
}

}  // namespace tutti
