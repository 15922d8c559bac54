#include "rma/print.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/thread.hpp"

namespace tutti {
namespace {

std::string prefixed(int rank, std::string_view message) {
  if (message.ends_with('\n')) message.remove_suffix(1);
  const std::string prefix = text("[{}] ", rank);
  std::string lines = prefix;
  for (const unsigned char letter : message) {
    if (letter == '\n')
      lines += '\n' + prefix;
    else if ((letter < ' ' && letter != '\t') || letter == 0x7f)
      lines += text("\\x{:02x}", letter);
    else
      lines += static_cast<char>(letter);
  }
  return lines + '\n';
}

/// A pipe keeps only short writes whole, so processes that share it take turns, where it can be locked.
void set_lock(short type) {
  struct flock whole = {.l_type = type, .l_whence = SEEK_SET};
  fcntl(STDOUT_FILENO, F_SETLKW, &whole);
}

/// Returns errno, or zero.
int write_in_turn(std::string_view lines) {
  struct Turn : std::mutex {};
  const std::lock_guard lock(immortal<Turn>());
  set_lock(F_WRLCK);
  const bool written = std::fflush(stdout) == 0 && std::fwrite(lines.data(), 1, lines.size(), stdout) == lines.size() &&
                       std::fflush(stdout) == 0;
  const int number = written ? 0 : errno;
  set_lock(F_UNLCK);
  return number;
}

}  // namespace

void print_as_rank(int rank, std::string_view message) {
  const std::string lines = prefixed(rank, message);
  int number = 0;
  // Our threads block signals, so a reader that has gone is an error rather than a SIGPIPE.
  start_thread("tutti-print", [&] { number = write_in_turn(lines); }).join();
  if (number != 0) throw system_error(number, "cannot write to standard output");
}

}  // namespace tutti
