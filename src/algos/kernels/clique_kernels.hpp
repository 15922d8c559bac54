// The kernels for a clique of one Size.
#pragma once
#include "algos/collective.hpp"
#include "algos/direct.hpp"
#include "algos/kernels/family.hpp"
#include "protocols/staged.hpp"

#define TUTTI_PROTOCOL_KERNELS(KERNELS, algorithm, shape, ...) \
  KERNELS(algorithm, CallKernel, __VA_ARGS__, shape)           \
  TUTTI_GENERAL_KERNELS(algorithm, CallKernel, __VA_ARGS__, shape)

#define TUTTI_ONE_SHOT_KERNELS(Size)                                                                                 \
  TUTTI_KERNEL(line_series, SeriesKernel<LinePackets, Size>)                                                         \
  TUTTI_GENERAL_KERNELS(eager, CallKernel, EagerProtocol<Size>, Shape::Eager)                                        \
  TUTTI_KERNEL(eager_broadcast_copy, CallKernel<EagerProtocol<Size>, Shape::Eager, Always<Kind::Broadcast>, Copier>) \
  TUTTI_PROTOCOL_KERNELS(TUTTI_COMMON_KERNELS, line_one_shot, Shape::OneShot, PacketProtocol<LinePackets, Size>)     \
  TUTTI_PROTOCOL_KERNELS(TUTTI_COMMON_KERNELS, staged_one_shot, Shape::OneShot, StagedProtocol<Size>)                \
  TUTTI_COMMON_KERNELS(direct, DirectKernel, Size)                                                                   \
  TUTTI_GENERAL_KERNELS(direct, DirectKernel, Size)

#define TUTTI_TWO_SHOT_KERNELS(Size)                                                                                \
  TUTTI_PROTOCOL_KERNELS(TUTTI_UNDIVIDED_KERNELS, line_two_shot, Shape::TwoShot, PacketProtocol<LinePackets, Size>) \
  TUTTI_PROTOCOL_KERNELS(TUTTI_UNDIVIDED_KERNELS, staged_two_shot, Shape::TwoShot, StagedProtocol<Size>)
