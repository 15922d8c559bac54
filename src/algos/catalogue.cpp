#include "algos/catalogue.hpp"

#include <algorithm>

#include "algos/one_sided.hpp"
#include "base/error.hpp"
#include "base/settings_table.hpp"
#include "transport/memory/probe_kernel.hpp"

namespace tutti {

bool Algorithm::answers_to(std::string_view wish) const {
  const std::size_t dash = name.find('-');
  return wish == name || wish == name.substr(0, dash) || wish == name.substr(dash + 1);
}

void check_algorithm_name(std::string_view wish) {
  if (wish.empty() || std::ranges::any_of(kAlgorithms, [&](const Algorithm& one) { return one.answers_to(wish); }))
    return;
  std::string names;
  for (const Algorithm& algorithm : kAlgorithms) names += text("{}, ", algorithm.name);
  reject_setting(
      text("TUTTI_ALGO={} names no algorithm. Allowed: {}or the protocol or the shape alone", quote(wish), names));
}

void load_all_kernels(Device& device) {
  for (const Module* module : {&levels_module, &narrow_module, &one_sided_module, &probe_module, &solo_module,
                               &transfers_module, &ranks2_module, &ranks4_module, &ranks8_module, &other_ranks_module})
    device.kernel(*module, module->kernels[0].name);
}

KernelFamily::KernelFamily(Device& device, const Module& module, std::string_view algorithm) {
  const auto find = [&](std::string_view collective, std::string_view reducer) {
    std::string name = text("{}_{}_{}", algorithm, collective, reducer);
    std::ranges::replace(name, '-', '_');
    return module.find(name) != nullptr ? device.kernel(module, name) : nullptr;
  };
  for (std::size_t kind = 0; kind < kCollectives.size(); ++kind) {
    const bool copies = !reduces(static_cast<Kind>(kind));
    for (std::size_t reducer = copies ? kReducers.size() - 1 : 0; reducer < kReducers.size(); ++reducer) {
      const char* const name = copies ? "copy" : kReducers[reducer];
      Kernel& kernel = kernels_[kind][reducer];
      kernel = find(kCollectives[kind], name);
      if (kernel == nullptr) kernel = find("any", name);
      if (kernel == nullptr && !copies) kernel = find("any", "any");
    }
  }
}

Kernel KernelFamily::operator[](const Signature& call) const {
  const auto& by_reducer = kernels_[static_cast<std::size_t>(call.kind)];
  if (!reduces(call.kind) || (call.op != Op::Sum && call.op != Op::Avg)) return by_reducer.back();
  return by_reducer[call.type == Type::Bf16 ? 0 : call.type == Type::F16 ? 1 : call.type == Type::F32 ? 2 : 3];
}

CliqueKernels::CliqueKernels(Device& device, int ranks, bool lines) {
  const Module& module = ranks == 2   ? ranks2_module
                         : ranks == 4 ? ranks4_module
                         : ranks == 8 ? ranks8_module
                                      : other_ranks_module;
  series_ = lines ? device.kernel(module, "line_series") : device.kernel(narrow_module, "packet_series");
  if (lines) eager_ = {device, module, "eager"};
  for (std::size_t i = 0; i < kAlgorithms.size(); ++i) {
    const bool is_narrow = kAlgorithms[i].protocol == ProtocolKind::Packet;
    if (!is_narrow || !lines) families_[i] = {device, is_narrow ? narrow_module : module, kAlgorithms[i].name};
  }
}

}  // namespace tutti
