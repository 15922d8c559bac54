#include "rma/device_api/device_comms.hpp"

#include "transport/bootstrap/together.hpp"

namespace tutti {
namespace {

std::string describe(const GinShape& shape) {
  if (shape.contexts == 0) return "no GIN";
  return text("{} GIN contexts of {} signals, with stride {}", shape.contexts, shape.signals, shape.stride);
}

}  // namespace

struct DeviceComms::Comm {
  explicit Comm(Windows& windows) : windows(windows) {}
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  ~Comm() {
    gin.reset();
    if (window != nullptr) windows.forget(window);
  }

  Windows& windows;
  std::unique_ptr<Memory> memory;  ///< The resource buffers, and then GIN's part.
  ncclWindow_t window = nullptr;
  std::unique_ptr<GinQueues> gin;
};

DeviceComms::~DeviceComms() {
  if (may_have_stray_kernels()) resources_.device.wait_for_all_work();
}

bool DeviceComms::may_have_stray_kernels() const {
  const std::lock_guard lock(mutex_);
  return fault_.raised() && !(comms_.empty() && kept_after_fault_.empty());
}

void DeviceComms::create(Primitives& primitives, const DeviceCommRequest& request, void* out) {
  Control& control = resources_.control;
  const LsaTeam& team = windows_.team();
  agree_on(request.gin);
  const std::size_t gin_offset = round_up(std::max<std::size_t>(request.buffer_bytes, 1), nccl_abi::kResourceUnit);
  const std::size_t bytes = gin_offset + GinQueues::device_bytes(request.gin, control.size());
  const auto comm = std::make_shared<Comm>(windows_);
  comm->memory = together(control, [&] { return resources_.device.allocate_shareable(bytes); });
  comm->window = windows_.add(comm->memory->data(), bytes, WindowUse::OneSided, fault_);

  const LsaView view = together(control, [&] {
    LsaView found = lsa_view_of(comm->window);
    found.check_mapped();
    if (request.needs_multimem && found.multimem == nullptr)
      fail(ncclSystemError, "cannot give kernels multimem: {}", windows_.find(comm->window)->multicast.obstacle);
    if (request.gin.contexts == 0) return found;
    comm->gin = std::make_unique<GinQueues>(primitives.rma(), primitives.proxy(), windows_, request.gin,
                                            *request.release, comm->memory->data() + gin_offset);
    return found;
  });
  control.all_gather({}, fault_);

  request.release->write_comm(
      {.version = request.version,
       .world = team.world,
       .lsa = team.lsa(),
       .window_table = windows_.directory().table(),
       .resource_window = comm->window,
       .resource_base = view.base,
       .resource_stride = static_cast<std::uint32_t>(view.stride / nccl_abi::kStrideUnit),
       .multimem = request.needs_multimem ? team.multimem : nullptr,
       .resource_multimem_offset = request.needs_multimem ? team.multimem_offset(view.multimem) : 0,
       .abort_flag = resources_.context().watch.stop,  // Its low half comes first.
       .barriers = request.barriers,
       .gin = request.gin,
       .gin_contexts = comm->gin ? comm->gin->contexts() : nullptr,
       .signal_shadows = comm->gin ? comm->gin->signal_shadows() : nullptr},
      out);
  windows_.expect_kernels();
  const std::lock_guard lock(mutex_);
  comms_[comm->window] = comm;
  if (comm->gin) proxy_ = &primitives.proxy();
  if (watchdog_ != nullptr) watchdog_->begin_unseen_waits();
}

/// Counters are local, so their numbers may differ.
void DeviceComms::agree_on(GinShape shape) const {
  shape.counters = 0;
  const std::vector<Bytes> shapes = resources_.control.all_gather(to_bytes(shape), fault_);
  for (int rank = 0; rank < std::ssize(shapes); ++rank)
    if (shapes[rank] != shapes[0])
      fail(ncclInvalidArgument, "rank 0 asked for {}, but rank {} for {}. All must ask for the same",
           describe(from_bytes<GinShape>(shapes[0])), rank, describe(from_bytes<GinShape>(shapes[rank])));
}

std::shared_ptr<void> DeviceComms::destroy(const void* comm) {
  const std::lock_guard lock(mutex_);
  auto found = comms_.extract(resource_window_of(comm));
  if (!found) fail(ncclInvalidArgument, "devComm has been destroyed, or was not created for this communicator");
  if (found.mapped()->gin) found.mapped()->gin->drain();
  if (proxy_ != nullptr) proxy_->settle();
  if (comms_.empty() && watchdog_ != nullptr) watchdog_->end_unseen_waits();
  if (fault_.raised()) kept_after_fault_.push_back(found.mapped());
  return std::move(found.mapped());
}

void DeviceComms::close() {
  const std::lock_guard lock(mutex_);
  for (const auto& [window, comm] : comms_)
    if (comm->gin) comm->gin->drain();
  if (watchdog_ != nullptr) watchdog_->end_unseen_waits();
}

void DeviceComms::settle() {
  const std::lock_guard lock(mutex_);
  if (proxy_ != nullptr) proxy_->settle();
}

std::size_t DeviceComms::gpu_bytes() const {
  const std::lock_guard lock(mutex_);
  std::size_t bytes = 0;
  for (const auto& [window, comm] : comms_) bytes += comm->memory->gpu_bytes();
  return bytes;
}

}  // namespace tutti
