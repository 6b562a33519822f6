// Runs one vertex on guarded copies of its edges, and checks each load and store that it makes.
#pragma once
#include "model.hpp"
#include <random>

namespace stand_in {

// Bytes, each marked with whether it was ever written. Those that were not hold a NaN's pattern.
struct Storage {
  Bytes data, defined;
  explicit Storage(size_t size = 0) : data(size, 0xff), defined(size, 0) {}
};

// One replica's variables.
using Memory = vector<Storage>;

class Workspace {
public:
  struct Slot {
    size_t field;
    Run run;
    unsigned char *data;
    size_t bytes;
  };

  Workspace(const GraphState &, std::mt19937 &);
  ~Workspace();
  void run(const Vertex &, Memory &);

  // For a library's vertex, which reports its own accesses.
  const Slot &slot(size_t field, size_t entry) const { return slots[firstSlot[field] + entry]; }
  void setWorker(unsigned id) { worker = id; }
  void read(const void *, size_t bytes);
  void write(const void *, size_t bytes);
  void checkAligned(const void *, size_t bytes);

  // The one whose vertex is running.
  static Workspace *current;

private:
  // The state of each byte. One that a worker wrote is WRITTEN plus the worker's number.
  enum Mark : unsigned char { GUARD, UNSET_INPUT, UNSET_OUTPUT, UNSET_INOUT, INPUT, INOUT, WRITTEN };

  const GraphState &graph;
  std::mt19937 &random;
  unsigned char *reserved, *arena;
  size_t used = 0;
  Bytes marks;
  vector<Slot> slots;
  vector<size_t> firstSlot;
  const Vertex *vertex = nullptr;
  unsigned worker = 0;

  void copyIn(const Memory &);
  void compute();
  void copyOut(Memory &);
  bool nearEdges(const void *) const;
  [[noreturn]] void fault(int rule, const string &what, const void *address) const;
};

} // namespace stand_in
