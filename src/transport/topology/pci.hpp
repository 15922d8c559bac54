// Where devices sit in the PCI tree.
#pragma once
#include <string>
#include <vector>

#include "base/settings.hpp"

namespace tutti {

struct PciLocation {
  std::vector<std::string> path;  ///< From the host bridge down to the device. Empty where sysfs has no answer.
  int numa_node = -1;
};

/// `device` is a link into sysfs, such as /sys/bus/pci/devices/0000:1b:00.0.
PciLocation locate_pci(const std::string& device);

/// In bytes a microsecond, each way: the lesser of what the device and its port can do. Zero if sysfs does not say.
float pcie_rate(const std::string& device);

/// An unknown location is as far as can be from everything.
PciDistance pci_distance(const PciLocation& one, const PciLocation& other);

}  // namespace tutti
