// libibverbs, opened at run time. Posting and polling are inline in its header and need no symbol.
#pragma once
#include <infiniband/verbs.h>

#include <memory>
#include <string>

namespace tutti {

/// ibv_ece, which older headers lack: the vendor's options for a connection, such as its congestion control.
struct VendorOptions {
  std::uint32_t vendor = 0;  ///< Zero if there are none.
  std::uint32_t options = 0;
  std::uint32_t reserved = 0;
};

struct VerbsLibrary {
  decltype(&ibv_get_device_list) get_device_list;
  decltype(&ibv_free_device_list) free_device_list;
  decltype(&ibv_open_device) open_device;
  decltype(&ibv_close_device) close_device;
  decltype(&ibv_query_device) query_device;
  int (*query_port)(ibv_context*, std::uint8_t port, ibv_port_attr*);  // Fills only the start of the attributes.
  decltype(&ibv_query_gid) query_gid;
  decltype(&ibv_query_pkey) query_pkey;
  decltype(&ibv_alloc_pd) alloc_pd;
  decltype(&ibv_dealloc_pd) dealloc_pd;
  decltype(&ibv_reg_mr) reg_mr;
  /// Null before rdma-core 28.
  ibv_mr* (*reg_mr_iova2)(ibv_pd*, void* address, std::size_t length, std::uint64_t iova, unsigned access);
  /// Null before rdma-core 34.
  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, std::uint64_t offset, std::size_t length, std::uint64_t iova, int fd, int access);
  decltype(&ibv_dereg_mr) dereg_mr;
  decltype(&ibv_create_comp_channel) create_comp_channel;
  decltype(&ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&ibv_get_cq_event) get_cq_event;
  decltype(&ibv_ack_cq_events) ack_cq_events;
  decltype(&ibv_create_cq) create_cq;
  decltype(&ibv_destroy_cq) destroy_cq;
  decltype(&ibv_create_srq) create_srq;
  decltype(&ibv_destroy_srq) destroy_srq;
  decltype(&ibv_create_qp) create_qp;
  decltype(&ibv_modify_qp) modify_qp;
  /// Both null before rdma-core 31.
  int (*query_ece)(ibv_qp*, VendorOptions*);
  int (*set_ece)(ibv_qp*, VendorOptions*);
  decltype(&ibv_destroy_qp) destroy_qp;
  decltype(&ibv_get_async_event) get_async_event;
  decltype(&ibv_ack_async_event) ack_async_event;
  decltype(&ibv_wc_status_str) wc_status_str;
};

/// Loads it on first use. Its absence is an Error.
const VerbsLibrary& verbs();

struct VerbsDeleter {
  void operator()(ibv_device** list) const { verbs().free_device_list(list); }
  void operator()(ibv_context* context) const { verbs().close_device(context); }
  void operator()(ibv_pd* domain) const { verbs().dealloc_pd(domain); }
  void operator()(ibv_mr* registration) const { verbs().dereg_mr(registration); }
  void operator()(ibv_comp_channel* channel) const { verbs().destroy_comp_channel(channel); }
  void operator()(ibv_cq* queue) const { verbs().destroy_cq(queue); }
  void operator()(ibv_srq* queue) const { verbs().destroy_srq(queue); }
  void operator()(ibv_qp* pair) const { verbs().destroy_qp(pair); }
};
template <class Object>
using Owned = std::unique_ptr<Object, VerbsDeleter>;

/// Throws for a verbs call that failed with the errno `number`. Zero means that it did not fail.
void check_verbs(int number, const std::string& adapter, std::string_view attempt);

/// Takes what a verbs call has just returned, which is null with errno set if it failed.
template <class Object>
Owned<Object> own(Object* object, const std::string& adapter, std::string_view attempt) {
  if (object == nullptr) check_verbs(errno != 0 ? errno : EIO, adapter, attempt);
  return Owned<Object>(object);
}

}  // namespace tutti
