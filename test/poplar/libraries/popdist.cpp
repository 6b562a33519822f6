// PopDist over Open MPI. Under a bare mpirun each instance has one replica; poprun can ask for more.
#include "../src/instances.hpp"
#include "../src/shell.hpp"
#include <popdist/context.hpp>
#include <popdist/popdist_poplar.hpp>
#define OMPI_SKIP_MPICXX
#include <mpi.h>

namespace {

unsigned number(const char *name, unsigned fallback) {
  const char *value = std::getenv(name);
  return value ? std::stoul(value) : fallback;
}

// MPI starts only here, so an instance that fails early leaves none waiting at its exit.
stand_in::Bytes gather(const stand_in::Bytes &own) {
  if (int started; MPI_Initialized(&started), !started) {
    MPI_Init(nullptr, nullptr);
    on_exit([](int status, void *) { status == 0 ? MPI_Finalize() : MPI_Abort(MPI_COMM_WORLD, status); }, nullptr);
  }
  stand_in::Bytes all(own.size() * popdist::getNumInstances());
  MPI_Allgather(own.data(), own.size(), MPI_BYTE, all.data(), own.size(), MPI_BYTE, MPI_COMM_WORLD);
  return all;
}

} // namespace

namespace popdist {

bool isPopdistEnvSet() {
  if (!std::getenv("OMPI_COMM_WORLD_SIZE")) return false;
  stand_in::instances = {getInstanceIndex(), getNumInstances(), gather};
  return true;
}

unsigned getNumInstances() { return number("OMPI_COMM_WORLD_SIZE", 1); }
unsigned getInstanceIndex() { return number("OMPI_COMM_WORLD_RANK", 0); }
unsigned getNumTotalReplicas() { return number("POPDIST_NUM_TOTAL_REPLICAS", getNumInstances()); }
unsigned getNumLocalReplicas() { return getNumTotalReplicas() / getNumInstances(); }

unsigned getDeviceId(unsigned ipusPerReplica) {
  if (number("POPDIST_NUM_IPUS_PER_REPLICA", ipusPerReplica) != ipusPerReplica)
    throw poplar::poplar_error("poprun was not given --ipus-per-replica " + std::to_string(ipusPerReplica));
  return ipusPerReplica * getNumLocalReplicas();
}

} // namespace popdist
