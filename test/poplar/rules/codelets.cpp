// Small vertices, most of them wrong on purpose.
#include <poplar/HalfFloat.hpp>
#include <poplar/Vertex.hpp>
#ifdef __IPU__
#include <ipu_vector_math>
#endif

using namespace poplar;

template <class T> using Block = Vector<T, VectorLayout::ONE_PTR, 8>;

static float global;

// Doubles 12 floats, and then makes the mistake that `fault` names.
class Twice : public MultiVertex {
public:
  Input<Block<float>> in;
  Output<Block<float>> out;
  unsigned short fault;

  bool compute(unsigned worker) {
    const unsigned at = 2 * worker;
    if (fault == 1 && worker == 3) return true;
    if (fault == 2) out[at + 1] = out[at];
    out[at] = 2.0f * in[at];
    out[at + 1] = 2.0f * in[at + 1];
    if (fault == 3) const_cast<float &>(in[at]) = 0.0f;
    if (fault == 4) out[at] = in[at + 2];
    if (fault == 5) out[at + 100000000] = 0.0f;
    if (fault == 6) global += 1.0f;
#ifdef __IPU__
    if (fault == 7 && worker == 0) *reinterpret_cast<float2 *>(&out[0]) = *reinterpret_cast<const float2 *>(&in[fault - 6]);
#endif
    return fault != 8;
  }
};

class [[poplar::constraint("elem(*in) != elem(*out)")]] Apart : public Vertex {
public:
  Input<float> in;
  Output<float> out;

  bool compute() {
    *out = *in;
    return true;
  }
};

class Rows : public Vertex {
public:
  Vector<Input<Vector<float, VectorLayout::SHORT_SPAN>>> rows;

  bool compute() { return true; }
};

// Each worker writes `count` elements in a row.
namespace fills {
template <class T> class Fill : public MultiVertex {
public:
  Output<Vector<T>> out;
  unsigned count;
  float value;

  bool compute(unsigned worker) {
    for (unsigned i = worker * count; i < (worker + 1) * count && i < out.size(); i++) out[i] = T(value);
    return true;
  }
};

template class Fill<half>;
template class Fill<float>;
} // namespace fills

extern "C" int printf(const char *, ...);

class Announce : public MultiVertex {
public:
  unsigned id;

  bool compute(unsigned worker) { return printf("%u%u ", id, worker) > 0; }
};
