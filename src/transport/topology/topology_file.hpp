// NCCL_TOPO_FILE: the PCI tree that a virtual machine hides.
//
//   <system><cpu numaid="0"><pci busid="ffff:ff:01.0"> <pci busid="0001:00:00.0"/> <pci busid="0101:00:00.0"/> ...
#pragma once
#include <map>

#include "backend/device.hpp"
#include "transport/topology/pci.hpp"

namespace tutti {

class TopologyFile {
 public:
  /// With no `path`, it reads the file that NCCL does, if there is one. A file that cannot be used gets a warning, and
  /// then counts as empty.
  explicit TopologyFile(const std::string& path);

  /// Where the file puts the device that sysfs has at `found`. If it does not list it, that stands.
  PciLocation locate(const PciLocation& found) const;
  PciLocation locate(const DeviceInfo& gpu) const;

 private:
  std::map<std::string, PciLocation> locations_;  // By bus id.
};

}  // namespace tutti
