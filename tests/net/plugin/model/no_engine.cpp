#include "engine.hpp"
#include "letter.hpp"

namespace tutti::model {

std::uint32_t give_to_engine(Queues& /*queues*/, int /*descriptor*/, std::size_t /*bytes*/) {
  require(false, "it was built without nvcc, so it cannot move GPU memory");
  return kOnHost;
}

void stop_engine(Queues& /*queues*/) {}

}  // namespace tutti::model
