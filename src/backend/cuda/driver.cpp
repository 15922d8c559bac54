#include "backend/cuda/driver.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace tutti {
namespace {

void* open_library() {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(ncclUnhandledCudaError, "cannot load the CUDA driver: {}", dlerror());
  return library;
}

Driver open_driver() {
  const auto find = [](const char* name) {
    void* const function = find_in_driver(name);
    if (function == nullptr)
      fail(ncclUnhandledCudaError, "the CUDA driver is too old: it has no {}{}", name, advice_on_driver());
    return function;
  };
  Driver table{};
  // The extra level expands cuda.h's macros first, which add the version suffixes.
#define TUTTI_SPELL(name) #name
#define TUTTI_FIND(name) table.name = reinterpret_cast<decltype(table.name)>(find(TUTTI_SPELL(name)));
  TUTTI_DRIVER_FUNCTIONS(TUTTI_FIND)
  return table;
}

}  // namespace

const Driver& driver() {
  static const Driver table = open_driver();
  return table;
}

void* find_in_driver(const char* name) {
  static void* const library = open_library();
  return dlsym(library, name);
}

int driver_version() {
  static const int version = [] {
    int answer = 0;
    if (void* const ask = find_in_driver("cuDriverGetVersion"))
      reinterpret_cast<decltype(&cuDriverGetVersion)>(ask)(&answer);
    return answer;
  }();
  return version;
}

std::string advice_on_driver() {
  constexpr int kBuiltWith = CUDA_VERSION / 1000;
  const int major = driver_version() / 1000, minor = driver_version() % 1000 / 10;
  if (major >= kBuiltWith) return {};
  const char* const needed = kBuiltWith == 12 ? "driver 525" : kBuiltWith == 13 ? "driver 580" : "its own driver";
  return text(". The driver is for CUDA {}.{}, but Tutti was built with CUDA {}, which needs {} or later{}", major,
              minor, kBuiltWith, needed, kBuiltWith > 12 ? ". A build with CUDA 12 needs driver 525" : "");
}

std::string describe(CUresult result) {
  const char* reason = nullptr;
  driver().cuGetErrorString(result, &reason);
  return text("{} (CUDA error {})", reason != nullptr ? reason : "unknown error", static_cast<int>(result));
}

void check(CUresult result, std::string_view attempt) {
  if (result != CUDA_SUCCESS) fail(ncclUnhandledCudaError, "cannot {}: {}", attempt, describe(result));
}

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  pushed_ = current != context && driver().cuCtxPushCurrent(context) == CUDA_SUCCESS;
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

ContextScope::~ContextScope() {
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
  if (CUcontext popped = nullptr; pushed_) driver().cuCtxPopCurrent(&popped);
}

}  // namespace tutti
