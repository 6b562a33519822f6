#pragma once
#include <functional>
#include <poplar/Executable.hpp>
#include <poplar/Graph.hpp>

namespace stand_in {
struct EngineState;
}

namespace poplar {

using ProgressFunc = std::function<void(int, int)>;
using StreamCallbackHandle = std::function<void(void *)>;

Executable compileGraph(const Graph &, ArrayRef<program::Program>, const OptionFlags & = {},
                        ProgressFunc = ProgressFunc(), const DebugContext & = {});

class Engine {
  std::shared_ptr<stand_in::EngineState> impl;
  friend struct stand_in::Access;

public:
  Engine(Executable &&, const OptionFlags & = {});
  Engine(const Graph &graph, ArrayRef<program::Program> programs, const OptionFlags &options = {},
         ProgressFunc progress = ProgressFunc(), const DebugContext &name = {})
      : Engine(compileGraph(graph, programs, options, progress, name), options) {}
  Engine(Engine &&) = default;

  void load(const Device &);
  void run(unsigned prog = 0, const std::string &debugName = "");
  void writeTensor(StringRef handle, const void *begin, const void *end);
  void readTensor(StringRef handle, void *begin, void *end);
  void connectStream(StringRef handle, void *begin, void *end);
  void connectStreamToCallback(StringRef handle, StreamCallbackHandle);
  void connectStreamToCallback(StringRef handle, unsigned replica, StreamCallbackHandle);
};

} // namespace poplar
