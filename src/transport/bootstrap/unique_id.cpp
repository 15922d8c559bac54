#include "transport/bootstrap/unique_id.hpp"

namespace tutti {
namespace {

constexpr std::string_view kMagic = "tutti-id";
constexpr std::size_t kCheckedBytes = sizeof(ncclUniqueId) - sizeof(std::uint64_t);
constexpr std::size_t kMaxCreatorBytes = 64;

}  // namespace

ncclUniqueId encode_id(const BootstrapHandle& handle) {
  Writer writer;
  writer.raw(kMagic).plain(handle.address).plain(handle.secret).plain(handle.from_setting);
  Bytes bytes = writer.words(handle.creator.substr(0, kMaxCreatorBytes)).take();
  bytes.resize(kCheckedBytes);
  return from_bytes<ncclUniqueId>(bytes + to_bytes(fingerprint(bytes)));
}

BootstrapHandle decode_id(const ncclUniqueId& id) {
  Reader whole({id.internal, sizeof id.internal});
  const std::string_view checked = whole.raw(kCheckedBytes);
  if (!checked.starts_with(kMagic))
    fail(ncclInvalidArgument,
         "the unique id was not made by Tutti. Pass every rank the 128 bytes from one ncclGetUniqueId call, and check "
         "that every process has loaded Tutti");
  if (whole.plain<std::uint64_t>() != fingerprint(checked))
    fail(ncclInvalidArgument, "the unique id is garbled. Pass all of its 128 bytes unchanged, zero bytes included");
  Reader reader(checked.substr(kMagic.size()));
  return {reader.plain<Address>(), reader.plain<Secret>(), reader.flag(), reader.words()};
}

}  // namespace tutti
