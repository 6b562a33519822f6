#pragma once
#include <stdexcept>
#include <string>

namespace poplar {

struct poplar_error : std::runtime_error {
  std::string type;
  explicit poplar_error(const std::string &message, const char *type = "poplar_error")
      : std::runtime_error(message), type(type) {}
};

#define STAND_IN_ERROR(NAME, BASE)                                                                           \
  struct NAME : BASE {                                                                                       \
    explicit NAME(const std::string &message, const char *type = #NAME) : BASE(message, type) {}             \
  }

STAND_IN_ERROR(control_program_error, poplar_error);
STAND_IN_ERROR(graph_connection_error, poplar_error);
STAND_IN_ERROR(graph_cycle_error, poplar_error);
STAND_IN_ERROR(graph_memory_allocation_error, poplar_error);
STAND_IN_ERROR(graph_program_compilation_error, poplar_error);
STAND_IN_ERROR(index_error, poplar_error);
STAND_IN_ERROR(invalid_machine_model, poplar_error);
STAND_IN_ERROR(invalid_option, poplar_error);
STAND_IN_ERROR(invalid_tile_mapping, poplar_error);
STAND_IN_ERROR(link_error, poplar_error);
STAND_IN_ERROR(memory_elem_constraints_error, poplar_error);
STAND_IN_ERROR(missing_perf_estimate, poplar_error);
STAND_IN_ERROR(no_size_specified, poplar_error);
STAND_IN_ERROR(runtime_error, poplar_error);
STAND_IN_ERROR(stream_connection_error, poplar_error);
STAND_IN_ERROR(stream_memory_allocation_error, poplar_error);
STAND_IN_ERROR(tensor_creation_error, poplar_error);
STAND_IN_ERROR(type_error, poplar_error);
STAND_IN_ERROR(unknown_field, poplar_error);
STAND_IN_ERROR(unknown_vertex_type, poplar_error);

} // namespace poplar
