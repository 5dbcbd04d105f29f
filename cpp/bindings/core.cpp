// The Python module, built once for any CPU.
#include "batch.hpp"
#include "bayes.hpp"
#include "laplace.hpp"
#include "learning.hpp"
#include "online.hpp"
#include "process.hpp"

const fisherform::detail::Kernels<double>& fisherform::detail::double_kernels() {
  return *bindings::chosen_kernels;
}

PYBIND11_MODULE(_core, module) {
  using namespace fisherform::bindings;
  bind_process(module);
  bind_model(module);
  bind_fisher(module);
  bind_learning(module);
  bind_online(module);
  bind_laplace(module);
  bind_batch(module);
  bind_bayes(module);
}
