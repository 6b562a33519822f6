// PopLibs' vertex for the matrix unit, ConvPartial1x1Out. The real one has no lengths to check; this one
// checks them all, and the limits of the assembly.
#include "../src/workspace.hpp"
#include <poplin/codelets.hpp>

namespace stand_in {
namespace {

enum { IN, WEIGHTS, OUT, WORKLISTS, BATCH_M1, OUT_GROUPS_M1, IN_GROUPS, IN_CHANS, OUT_CHANS, IN_STRIDE, OUT_STRIDE };

struct Variant {
  Scalar input, partials;
  // Inputs in a group, outputs in a pass, and what the output stride lacks of a row.
  int inputs, outputs, strideOffset;
};

void require(bool holds, const char *what) {
  if (!holds) refuse<poplar::runtime_error>(8, string("ConvPartial1x1Out: ") + what);
}

class Product {
  const Variant &variant;
  const Machine &machine;
  const Vertex &vertex;
  Workspace &workspace;

  int state(int field) const { return vertex.fields[field].values[0]; }

  // Elements of an edge, which must lie inside it.
  unsigned char *range(int field, size_t entry, size_t first, size_t count) const {
    const Workspace::Slot &slot = workspace.slot(field, entry);
    if (first + count > slot.run.size())
      refuse<poplar::runtime_error>(18, vertex.describe(field) + " is shorter than what the vertex uses");
    return slot.data + first * (slot.bytes / slot.run.size());
  }

  bool packed(Scalar type) const { return sizeOf(type, machine) == 2; }

  void load(int field, size_t entry, size_t first, size_t count, vector<float> &to) const {
    const unsigned char *from = range(field, entry, first, count);
    workspace.read(from, count * sizeOf(variant.input, machine));
    to.resize(count);
    if (!packed(variant.input)) std::memcpy(to.data(), from, count * 4);
    else
      for (size_t i = 0; i < count; i++) to[i] = widenHalf(reinterpret_cast<const unsigned short *>(from)[i]);
  }

  void work(unsigned worker, const unsigned short *item) {
    const size_t g = variant.inputs, p = state(OUT_CHANS), rows = static_cast<short>(item[1]) + 3;
    require(rows <= 4095, "a worker has too many rows");
    if (rows == 0) return;
    // Offsets count 8 bytes of the chip's own types.
    const size_t outFirst = item[0] * 8 / sizeOf(variant.partials, Machine());
    const size_t inFirst = item[2] * 8 / sizeOf(variant.input, Machine());
    const size_t kGroups = state(IN_GROUPS), nGroups = state(OUT_GROUPS_M1) + 1;
    const bool rounds = packed(variant.partials);
    workspace.setWorker(worker);
    vector<float> in, weights, totals(rows * p);
    for (size_t q = 0; q <= static_cast<size_t>(state(BATCH_M1)); q++)
      for (size_t ng = 0; ng < nGroups; ng++) {
        for (size_t kg = 0; kg < kGroups; kg++) {
          load(IN, q * kGroups + kg, inFirst, rows * g, in);
          load(WEIGHTS, (q * kGroups + kg) * nGroups + (nGroups - 1 - ng), 0, p * g, weights);
          for (size_t m = 0; m < rows; m++)
            for (size_t n = 0; n < p; n++) {
              float sum = 0;
              for (size_t k = 0; k < g; k++) sum += in[m * g + k] * weights[n * g + k];
              if (kg) sum += totals[m * p + n];
              totals[m * p + n] = rounds ? widenHalf(narrowToHalf(sum)) : sum;
            }
        }
        unsigned char *out = range(OUT, q * nGroups + ng, outFirst, totals.size());
        workspace.write(out, totals.size() * (rounds ? 2 : 4));
        if (!rounds) std::memcpy(out, totals.data(), totals.size() * 4);
        else
          for (size_t i = 0; i < totals.size(); i++) reinterpret_cast<unsigned short *>(out)[i] = narrowToHalf(totals[i]);
      }
  }

public:
  Product(const Variant &variant, const Machine &machine, const Vertex &vertex, Workspace &workspace)
      : variant(variant), machine(machine), vertex(vertex), workspace(workspace) {}

  void run() {
    const size_t batch = state(BATCH_M1) + 1, kGroups = state(IN_GROUPS), nGroups = state(OUT_GROUPS_M1) + 1;
    const int p = state(OUT_CHANS);
    require(kGroups > 0, "numInGroups is 0");
    require(state(IN_CHANS) == variant.inputs, "inChansPerGroup does not suit the type");
    require(p > 0 && p <= 1024 && p % variant.outputs == 0, "outChansPerGroup is not a whole number of passes");
    require(state(IN_STRIDE) == 1, "transformedInStride does not step one row");
    require(state(OUT_STRIDE) == p - variant.strideOffset, "transformedOutStride does not step one row");
    require(vertex.fields[IN].edges.size() == batch * kGroups, "`in` has the wrong number of entries");
    require(vertex.fields[WEIGHTS].edges.size() == batch * kGroups * nGroups, "`weights` has the wrong number of entries");
    require(vertex.fields[OUT].edges.size() == batch * nGroups, "`out` has the wrong number of entries");
    const unsigned char *worklists = range(WORKLISTS, 0, 0, 18);
    workspace.read(worklists, 36);
    for (unsigned worker = 0; worker < 6; worker++)
      work(worker, reinterpret_cast<const unsigned short *>(worklists) + 3 * worker);
  }
};

void addClasses(GraphState &state) {
  static const Variant variants[] = {{Scalar::Half, Scalar::Half, 16, 16, 12},
                                     {Scalar::Half, Scalar::Float, 16, 8, 6},
                                     {Scalar::Float, Scalar::Float, 8, 16, 14},
                                     {Scalar::Float, Scalar::Float, 8, 8, 6}};
  state.usesPoplin = true;
  // The last two template arguments came with SDK 2.6.
  const bool shortName = poplar::versionString() < "2.6";
  for (const Variant &variant : variants) {
    const string name = string("poplin::ConvPartial1x1Out<") + nameOf(variant.input) + "," + nameOf(variant.partials) +
                        ",true,false," + to_string(variant.outputs) +
                        (shortName ? ">" : variant.input == Scalar::Half ? ",4,false>" : ",2,false>");
    auto &[key, type] = *state.classes.try_emplace(name).first;
    const FieldType count{Direction::State, Scalar::UnsignedShort, 0}, stride{Direction::State, Scalar::Short, 0};
    type.record.name = key.c_str();
    type.fields = {{"in", 0, {Direction::Input, variant.input, 2, 8}},
                   {"weights", 0, {Direction::Input, variant.input, 2, 8}},
                   {"out", 0, {Direction::Output, variant.partials, 2, 16, true}},
                   {"worklists", 0, {Direction::Input, Scalar::UnsignedShort, 1, 4}},
                   {"numConvGroupsM1", 0, count},
                   {"numOutGroupsM1", 0, count},
                   {"numInGroups", 0, count},
                   {"inChansPerGroup", 0, count},
                   {"outChansPerGroup", 0, count},
                   {"transformedInStride", 0, stride},
                   {"transformedOutStride", 0, stride}};
    type.apart = {{IN, OUT}};
    type.native = [&variant, machine = state.machine](const Vertex &vertex, Workspace &workspace) {
      Product(variant, machine, vertex, workspace).run();
    };
  }
}

[[maybe_unused]] const auto registered = loadPoplin = addClasses;

} // namespace
} // namespace stand_in

void poplin::addCodelets(poplar::Graph &graph) { stand_in::addClasses(*stand_in::Access::impl(graph)); }
