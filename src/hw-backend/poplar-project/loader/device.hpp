// Finds a device, compiles the table for it, and explains Poplar's errors.
#pragma once
#include <poplar/DeviceManager.hpp>
#include <poplar/IPUModel.hpp>

#include "instance.hpp"
#include "lowering.hpp"
#include "options.hpp"

namespace tw {

inline poplar::Device openModel(const Table &table, const Instance &instance, const Options &options) {
  poplar::IPUModel model("ipu2");
  model.numIPUs = unsigned(table.ipus * instance.localReplicas);
  // Several IPUs need an even number of tiles each.
  model.tilesPerIPU = unsigned(table.tiles + table.tiles % 2);
  return model.createDevice({}, options.accurateHalf);
}

// Devices come in powers of two, so a replica of three IPUs takes four.
inline size_t ipusPerReplica(const Table &table) {
  size_t ipus = 1;
  while (ipus < table.ipus) ipus *= 2;
  return ipus;
}

inline bool hasHardware() {
  return !poplar::DeviceManager::createDeviceManager().getDevices(poplar::TargetType::IPU, 1).empty();
}

inline poplar::Device openHardware(const Table &table, const Instance &instance) {
  const auto ipus = unsigned(ipusPerReplica(table) * instance.localReplicas);
  auto devices = poplar::DeviceManager::createDeviceManager().getDevices(poplar::TargetType::IPU, ipus);
  for (poplar::Device &device : devices)
    if (device.getTarget().getTilesPerIPU() >= table.tiles && device.attach()) return std::move(device);
  throw Failure(Status::Device,
                text("the program needs a device of ", ipus, ipus == 1 ? " IPU" : " IPUs", ", but ",
                     devices.empty() ? "there is none" : "each one is busy or has too few tiles",
                     "; see gc-monitor, or use ipu-model to run on the CPU"));
}

inline poplar::OptionFlags engineOptions() {
  // Prefetching would ask a host function for its results before it had its arguments. Without a
  // timeout, a long loop may run with no host traffic. POPLAR_ENGINE_OPTIONS overrides both.
  return {{"exchange.enablePrefetch", "false"}, {"target.hostSyncTimeout", "0"}};
}

inline poplar::Executable compile(const Table &table, const poplar::Target &target, const Options &options) {
  const std::string codelets = options.project + "/codelets.gp";
  if (!exists(codelets)) throw Failure(Status::Device, text(codelets, " is missing; run make in that folder"));
  poplar::Graph graph(target, poplar::replication_factor(unsigned(table.replicas)));
  graph.addCodelets(codelets);
  const std::vector<program::Program> entries = Lowering(graph, table, !options.noAmp).entries(!options.ipuModel);
  return poplar::compileGraph(graph, entries, engineOptions());
}

// Poplar names the reset that a device needs in the text of its error.
inline std::string recoveryActionIn(const std::string &message) {
  static const char *const actions[][2] = {{"IPU_RESET", "ipu-reset"},
                                           {"LINK_RESET", "link-reset"},
                                           {"PARTITION_RESET", "partition-reset"},
                                           {"FULL_RESET", "full-reset"},
                                           {"nrecoverable", "out-of-service"}};
  for (const auto &[word, action] : actions)
    if (message.find(word) != std::string::npos) return action;
  return "";
}

// Call it in a catch block.
inline Failure currentFailure() {
  try {
    throw;
  } catch (const Failure &failure) {
    return failure;
  } catch (const poplar::graph_memory_allocation_error &error) {
    return Failure(Status::OutOfMemory, text("Poplar cannot fit the program: ", error.what(),
                                             "\nExport it again with half, a smaller batch or more IPUs."));
  } catch (const poplar::poplar_error &error) {
    return Failure(Status::Device, text("Poplar: ", error.what()), recoveryActionIn(error.what()));
  } catch (const std::bad_alloc &) {
    return Failure(Status::Device, "the host ran out of memory");
  } catch (const std::exception &error) {
    return Failure(Status::Bug, text("tilewright bug: ", error.what()));
  }
}

} // namespace tw
