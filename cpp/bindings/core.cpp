// The double-precision module, built once for each SIMD variant. It is one translation unit, so that
// Eigen's kernels are compiled once.
#include "bayes.hpp"
#include "learning.hpp"

PYBIND11_MODULE(FISHERFORM_MODULE, module) {
  using namespace fisherform::bindings;
  bind_process(module);
  bind_model(module);
  bind_fisher(module);
  bind_learning(module);
  bind_bayes(module);
}
