#include "transport/topology/topology_file.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "../watchdog/captured_stderr.hpp"
#include "expectations.hpp"
#include "transport/net/adapters.hpp"

namespace tutti {
namespace {

using test::CapturedStderr;

constexpr const char* kTwoSwitches = R"(<?xml version="1.0"?>
<!-- Two GPUs, each with an adapter. -->
<system version="1">
  <cpu numaid="0" arch="x86_64">
    <pci busid="ffff:ff:01.0" class="0x060400">
      <pci busid="0001:00:00.0" class="0x030200"/>
      <pci busid='0101:00:00.0' class="0x020700"><nic><net name="mlx5_0"/></nic></pci>
    </pci>
    <pci busid="ffff:ff:02.0" class="0x060400">
      <pci busid="000A:00:00.0" class="0x030200"/>
      <pci busid="ffff:ff:03.0"><pci busid="0102:00:00.0" class="0x020700"/></pci>
    </pci>
  </cpu>
  <cpu numaid="1"><pci busid="0103:00:00.0"/></cpu>
</system>
)";

TopologyFile file_of(const std::string& contents) {
  static int files = 0;
  const std::string path = text("{}tutti-topology-{}-{}.xml", testing::TempDir(), getpid(), ++files);
  std::ofstream(path) << contents;
  TopologyFile file(path);
  std::filesystem::remove(path);
  return file;
}

/// A virtual machine gives each device a host bridge of its own.
PciLocation in_guest(const std::string& id) { return {{"pci" + id.substr(0, 7), id}, 0}; }

PciDistance distance(const TopologyFile& file, const char* one, const char* other) {
  return pci_distance(file.locate(in_guest(one)), file.locate(in_guest(other)));
}

TEST(TopologyFile, GivesBackTheSwitchesThatAVirtualMachineHides) {
  const TopologyFile file = file_of(kTwoSwitches);
  EXPECT_EQ(distance(file, "0001:00:00.0", "0101:00:00.0"), PciDistance::Switch);
  EXPECT_EQ(distance(file, "0001:00:00.0", "0101:00:00.1"), PciDistance::Switch);
  EXPECT_EQ(distance(file, "000a:00:00.0", "0102:00:00.0"), PciDistance::Switches);
  EXPECT_EQ(distance(file, "0001:00:00.0", "0102:00:00.0"), PciDistance::HostBridge);
  EXPECT_EQ(distance(file, "0001:00:00.0", "0103:00:00.0"), PciDistance::System);
  EXPECT_EQ(file.locate(in_guest("0999:00:00.0")).path, in_guest("0999:00:00.0").path);

  const DeviceInfo gpu{.pci_name = {"0001:00:00.0"}, .gpudirect = true};
  const Adapter hidden{.location = in_guest("0101:00:00.0")}, placed{.location = file.locate(hidden.location)};
  expect_mentions(obstacle_to_gpudirect(gpu, in_guest("0001:00:00.0"), {&hidden, 1}, {}), {"NCCL_TOPO_FILE"});
  EXPECT_EQ(obstacle_to_gpudirect(gpu, file.locate(gpu), {&placed, 1}, {}), "");
}

TEST(TopologyFile, IsTheSameAsEditorsSaveIt) {
  std::string windows = "\xef\xbb\xbf", utf16 = "\xff\xfe";
  for (const char letter : std::string(kTwoSwitches)) {
    windows += letter == '\n' ? "\r\n" : std::string(1, letter);
    utf16 += {letter, '\0'};
  }
  for (const std::string& saved : {windows, utf16})
    EXPECT_EQ(distance(file_of(saved), "0001:00:00.0", "0101:00:00.0"), PciDistance::Switch);
}

TEST(TopologyFile, OneThatIsWrongGetsAWarningAndChangesNothing) {
  std::string deep;
  for (int level = 0; level < 1000; ++level) deep = "<pci busid='0001:00:00.0'>" + deep + "</pci>";
  for (const auto& [contents, cause] : {std::pair<std::string, const char*>{std::string(kTwoSwitches, 300), "line 7"},
                                        {"<system/>", "no <pci> element"},
                                        {deep, "nests more than 64"}}) {
    const CapturedStderr printed;
    EXPECT_EQ(distance(file_of(contents), "0001:00:00.0", "0101:00:00.0"), PciDistance::HostBridge);
    expect_mentions(printed.text(), {"is not used", cause});
  }
  const CapturedStderr printed;
  const TopologyFile absent("/absent/topology.xml");
  expect_mentions(printed.text(), {"\"/absent/topology.xml\"", "No such file"});
}

}  // namespace
}  // namespace tutti
