// What a test can make the test plugin do, and see of it. Each version exports its own as `test_plugin_knobs`.
#pragma once
#include <atomic>

struct TestPluginKnobs {
  enum Fault { None, Init, NoDevice, DeviceCode, Corrupts, Connect, Accept, Send, Receive };

  std::atomic<Fault> fault = None;
  std::atomic<bool> takes_gpu_memory = false;

  std::atomic<int> inits = 0;
  std::atomic<int> traffic_class = 0;
  std::atomic<int> open_objects = 0;  ///< Contexts, listeners, connections and registrations.
  std::atomic<long> bytes_sent = 0;
  std::atomic<int> overtakes = 0;  ///< Receives that were complete before an earlier one.
  std::atomic<int> flushes = 0;
};
