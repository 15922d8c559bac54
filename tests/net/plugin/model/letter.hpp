// How a plugin talks to adapter-model: one letter each way, on a Unix socket.
//
//   {}                          ->  {the fabric's descriptor}
//   {GPU memory, and its size}  ->  {the engine's address of it}
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace tutti::model {

inline constexpr const char* kSocketVariable = "ADAPTER_MODEL_SOCKET";

inline void require(bool condition, const char* complaint) {
  if (condition) return;
  std::fprintf(stderr, "adapter-model: %s\n", complaint);
  std::_Exit(1);
}

struct UnixAddress : sockaddr_un {
  explicit UnixAddress(const char* path) : sockaddr_un{AF_UNIX} {
    require(path != nullptr && std::strlen(path) < sizeof sun_path, "start the program with adapter-model");
    std::strcpy(sun_path, path);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(this); }
};

struct Letter {
  int descriptor = -1;
  std::uint64_t number = 0;

  void send(int socket) {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)]{};
    iovec body{&number, sizeof number};
    msghdr message{.msg_iov = &body, .msg_iovlen = 1};
    if (descriptor >= 0) {
      message.msg_control = control;
      message.msg_controllen = sizeof control;
      const cmsghdr header{CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(control, &header, sizeof header);
      std::memcpy(control + CMSG_LEN(0), &descriptor, sizeof descriptor);
    }
    require(sendmsg(socket, &message, MSG_NOSIGNAL) == sizeof number, "the other end of its socket has left");
  }

  static Letter receive(int socket) {
    Letter letter;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)]{};
    iovec body{&letter.number, sizeof number};
    msghdr message{.msg_iov = &body, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    require(recvmsg(socket, &message, 0) == sizeof number, "the other end of its socket has left");
    if (message.msg_controllen != 0) std::memcpy(&letter.descriptor, control + CMSG_LEN(0), sizeof descriptor);
    return letter;
  }
};

}  // namespace tutti::model
