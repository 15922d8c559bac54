// The kernels for a group of one Size.
#pragma once
#include "algos/collective.hpp"
#include "algos/direct.hpp"
#include "algos/kernels/family.hpp"
#include "algos/staged_wire.hpp"

#define TUTTI_WIRE_KERNELS(KERNELS, algorithm, shape, ...) \
  KERNELS(algorithm, CallKernel, __VA_ARGS__, shape)       \
  TUTTI_GENERAL_KERNELS(algorithm, CallKernel, __VA_ARGS__, shape)

#define TUTTI_ONE_SHOT_KERNELS(Size)                                                                             \
  TUTTI_KERNEL(line_series, SeriesKernel<LinePackets, Size>)                                                     \
  TUTTI_GENERAL_KERNELS(eager, CallKernel, EagerWire<Size>, Shape::Eager)                                        \
  TUTTI_KERNEL(eager_broadcast_copy, CallKernel<EagerWire<Size>, Shape::Eager, Always<Kind::Broadcast>, Copier>) \
  TUTTI_WIRE_KERNELS(TUTTI_COMMON_KERNELS, line_one_shot, Shape::OneShot, PacketWire<LinePackets, Size>)         \
  TUTTI_WIRE_KERNELS(TUTTI_COMMON_KERNELS, staged_one_shot, Shape::OneShot, StagedWire<Size>)                    \
  TUTTI_COMMON_KERNELS(direct, DirectKernel, Size)                                                               \
  TUTTI_GENERAL_KERNELS(direct, DirectKernel, Size)

#define TUTTI_TWO_SHOT_KERNELS(Size)                                                                        \
  TUTTI_WIRE_KERNELS(TUTTI_UNDIVIDED_KERNELS, line_two_shot, Shape::TwoShot, PacketWire<LinePackets, Size>) \
  TUTTI_WIRE_KERNELS(TUTTI_UNDIVIDED_KERNELS, staged_two_shot, Shape::TwoShot, StagedWire<Size>)
