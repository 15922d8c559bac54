#include "algos/pairs/kernel.hpp"

namespace tutti {

#define KERNELS(X)                                                           \
  X(transfers, TUTTI_ONE_VARIANT, TransferKernel<Paths::Rings>)              \
  X(line_transfers, TUTTI_ONE_VARIANT, TransferKernel<Paths::LineRings>)     \
  X(fifo_transfers, TUTTI_ONE_VARIANT, TransferKernel<Paths::RingsAndFifos>) \
  X(gate, TUTTI_ONE_VARIANT, GateKernel)                                     \
  X(upload, TUTTI_ONE_VARIANT, UploadKernel)
TUTTI_MODULE(transfers, KERNELS)

}  // namespace tutti
