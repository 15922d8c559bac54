// Prints docs/settings.md. Given that file's path, it checks instead that the file is current.
#include <fstream>
#include <iostream>
#include <iterator>

#include "base/settings_table.hpp"

namespace {

constexpr const char* kIntroduction = R"(# Settings

<!-- Generated from src/base/settings_table.cpp: build/tests/base/settings-page > docs/settings.md -->

Tutti needs no setting to run. Each communicator reads these variables when it is made, and `tutti doctor` shows the
values in effect and where each came from. Other `NCCL_` variables are ignored: see [compatibility](compatibility.md).

| Variable | Values | Default | Meaning |
|---|---|---|---|
)";

constexpr const char* kFiles = R"(
An empty value means the default. Case does not matter in a named value such as `INFO`, and `true`, `false`, `yes`, `no`,
`on` and `off` may stand for 1 and 0.

## Bad values

Each is printed once a process, whatever `NCCL_DEBUG` says, with where it was set and what is allowed.

A bad `TUTTI_` value makes init fail with `ncclInvalidArgument`. An unknown `TUTTI_` name gets a warning with the nearest
real one.

A bad `NCCL_` value gets a warning that says what is used instead, which is what NCCL makes of it:

| Value | Example | Used |
|---|---|---|
| A number with more after it | `NCCL_IB_TIMEOUT=22s` | 22 |
| A leading zero | `NCCL_IB_TIMEOUT=022` | 18: it is octal |
| A word for a number | `NCCL_IB_GID_INDEX=auto` | 0 |
| A timeout out of range | `NCCL_IB_TIMEOUT=50` | 0, which is no limit |
| A class or service level out of range | `NCCL_IB_SL=19` | Its low bits: 3 |
| No channels | `NCCL_MAX_NCHANNELS=0` | 1 |
| Most other numbers out of range | `NCCL_MAX_CTAS=0` | The default |
| An unknown name | `NCCL_P2P_LEVEL=NODE`, `NCCL_SOCKET_FAMILY=IPv4` | The default |
| An address with more after it, or with no port | `NCCL_COMM_ID=node1` | `node1:65535` |

As with NCCL, init still fails if a value asks for what is not there: an interface, a host, or an adapter for
`NCCL_NET=IB`.

## Configuration files

The first of these to set a variable wins:

1. the environment;
2. the file that `NCCL_CONF_FILE` names, or else `~/.nccl.conf`;
3. `/etc/nccl.conf`.

```ini
# One NAME=VALUE a line.
NCCL_DEBUG=WARN
export NCCL_SOCKET_IFNAME = "eth0,eth1"  # Quotes, spaces, comments and "export" are all optional.
```

A file may be UTF-8, or UTF-16 with a byte-order mark, with any line endings, and up to 1 MiB long. Nothing in it is
expanded. A line that is not an assignment is skipped with a warning, and so are a second value for the same name and a
file that is too long or cannot be read. NCCL itself knows nothing of quotes, spaces and "export", so a line with those
may take effect only under Tutti.
)";

std::string page() {
  std::string page = kIntroduction;
  for (const auto& [name, syntax, meaning] : tutti::setting_table())
    page += tutti::text("| `{}` | {} | {} | {} |\n", name, syntax.allowed,
                        syntax.fallback.empty() ? "unset" : syntax.fallback, meaning);
  return page + kFiles;
}

}  // namespace

int main(int count, char** arguments) {
  if (count == 1) {
    std::cout << page();
    return 0;
  }
  std::ifstream file(arguments[1]);
  if (std::string(std::istreambuf_iterator<char>(file), {}) == page()) return 0;
  std::cerr << "The page is out of date. Run: " << arguments[0] << " > " << arguments[1] << '\n';
  return 1;
}
