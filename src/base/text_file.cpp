#include "base/text_file.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "base/descriptor.hpp"
#include "base/error.hpp"

namespace tutti {

std::string as_utf8(std::string_view contents, std::string_view path) {
  if (!contents.starts_with("\xFE\xFF") && !contents.starts_with("\xFF\xFE")) return std::string(contents);
  std::string converted(contents.size() / 2 * 3, '\0');
  char *from = const_cast<char*>(contents.data()), *to = converted.data();
  std::size_t left = contents.size(), room = converted.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    fail(ncclSystemError, "{} is in UTF-16, which this system's iconv cannot read. Save it as UTF-8", quote(path));
  // Half a surrogate pair is skipped, and so is a last odd byte, such as the newline of a shell's `echo >>`.
  while (iconv(converter, &from, &left, &to, &room) == SIZE_MAX && errno == EILSEQ) {
    from += 2;
    left -= 2;
  }
  iconv_close(converter);
  converted.resize(converted.size() - room);
  return converted;
}

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  // Non-blocking, so that a named pipe with no writer cannot hang init.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return {};
  std::string contents;
  for (std::array<char, 4096> block{}; contents.size() <= limit;) {
    const ssize_t count = read(file.get(), block.data(), block.size());
    if (count < 0) return {};
    if (count == 0) return contents;
    contents.append(block.data(), count);
  }
  fail(ncclInvalidArgument, "the file {} is over the limit of {} bytes", quote(path), limit);
}

}  // namespace tutti
