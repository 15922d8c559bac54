#include "algos/transfers.hpp"

namespace tutti {

TUTTI_BEGIN_MODULE(transfers)
TUTTI_KERNEL(transfers, TransferKernel<true>)
TUTTI_KERNEL(line_transfers, TransferKernel<false>)
TUTTI_KERNEL(gate, GateKernel)
TUTTI_KERNEL(upload, UploadKernel)
TUTTI_END_MODULE(transfers)

}  // namespace tutti
