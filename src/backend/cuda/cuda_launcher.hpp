#pragma once
#include "backend/cuda/gpu.hpp"

namespace tutti {

std::shared_ptr<Launcher> make_cuda_launcher(Gpu& gpu, const Settings& settings);

}  // namespace tutti
