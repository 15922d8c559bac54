#include "transport/net/verbs/library.hpp"

#include <dlfcn.h>
#include <sys/resource.h>

#include "base/error.hpp"

namespace tutti {
namespace {

/// Converts to whichever function pointer it initialises.
struct Symbol {
  void* address;

  template <class Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    return reinterpret_cast<Function*>(address);
  }
};

VerbsLibrary load() {
  void* const library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ncclSystemError, "libibverbs.so.1 cannot be loaded");
  const auto need = [&](const char* name) {
    const Symbol symbol{dlsym(library, name)};
    if (symbol.address == nullptr) fail(ncclSystemError, "libibverbs.so.1 has no {}", name);
    return symbol;
  };
  // Before Linux 5.12 a fork would take the adapter's queues away from the parent. If another library has registered
  // memory already, this fails, and the choice was that library's.
  const decltype(&ibv_fork_init) fork_init = need("ibv_fork_init");
  fork_init();
  return {.get_device_list = need("ibv_get_device_list"),
          .free_device_list = need("ibv_free_device_list"),
          .open_device = need("ibv_open_device"),
          .close_device = need("ibv_close_device"),
          .query_device = need("ibv_query_device"),
          .query_port = need("ibv_query_port"),
          .query_gid = need("ibv_query_gid"),
          .query_pkey = need("ibv_query_pkey"),
          .alloc_pd = need("ibv_alloc_pd"),
          .dealloc_pd = need("ibv_dealloc_pd"),
          .reg_mr = need("ibv_reg_mr"),
          .reg_mr_iova2 = Symbol{dlsym(library, "ibv_reg_mr_iova2")},
          .reg_dmabuf_mr = Symbol{dlsym(library, "ibv_reg_dmabuf_mr")},
          .dereg_mr = need("ibv_dereg_mr"),
          .create_comp_channel = need("ibv_create_comp_channel"),
          .destroy_comp_channel = need("ibv_destroy_comp_channel"),
          .get_cq_event = need("ibv_get_cq_event"),
          .ack_cq_events = need("ibv_ack_cq_events"),
          .create_cq = need("ibv_create_cq"),
          .destroy_cq = need("ibv_destroy_cq"),
          .create_srq = need("ibv_create_srq"),
          .destroy_srq = need("ibv_destroy_srq"),
          .create_qp = need("ibv_create_qp"),
          .modify_qp = need("ibv_modify_qp"),
          .query_ece = Symbol{dlsym(library, "ibv_query_ece")},
          .set_ece = Symbol{dlsym(library, "ibv_set_ece")},
          .destroy_qp = need("ibv_destroy_qp"),
          .get_async_event = need("ibv_get_async_event"),
          .ack_async_event = need("ibv_ack_async_event"),
          .wc_status_str = need("ibv_wc_status_str")};
}

}  // namespace

const VerbsLibrary& verbs() {
  static VerbsLibrary library = load();  // Not const, so that a test can stand in for a function.
  return library;
}

void check_verbs(int number, const std::string& adapter, std::string_view attempt) {
  if (number == 0) return;
  std::string message = system_error(number, text("cannot {} on {}", attempt, adapter)).what();
  if (rlimit limit{}; number == ENOMEM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    message += text(". The limit is {} bytes of locked memory; raise it with ulimit -l", limit.rlim_cur);
  throw Error(ncclSystemError, message);
}

}  // namespace tutti
