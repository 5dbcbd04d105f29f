// The module that is built once, for any CPU: extended precision, and the policy of the process.
#include <fisherform/extended.hpp>

#include "call.hpp"

#if defined(_OPENMP) && __has_include(<pthread.h>)
#include <pthread.h>
#define FISHERFORM_HANDLES_FORK
#endif

namespace {

using namespace fisherform::bindings;

/// The SIMD variants that this CPU can run, best first.
std::vector<std::string> supported_variants() {
  std::vector<std::string> variants;
#if defined(__x86_64__) && defined(__GNUC__)
  const bool avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    variants.emplace_back("avx512");
  }
  if (avx2) variants.emplace_back("avx2");
#endif
  variants.emplace_back("baseline");
  return variants;
}

#ifdef _OPENMP
constexpr bool has_openmp = true;
int num_threads() {
  ThreadCount::adopt();
  return omp_get_max_threads();
}
#else
constexpr bool has_openmp = false;
int num_threads() { return 1; }
#endif

}  // namespace

PYBIND11_MODULE(_extended, module) {
#ifdef FISHERFORM_HANDLES_FORK
  // A forked child would wait forever for workers that it does not have, so dismiss them first.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
  bind_process(module);
  module.attr("table") = py::capsule(&fisherform::extended_precision());
  module.attr("has_openmp") = has_openmp;
  module.def("supported_variants", &supported_variants);
  module.def("num_threads", &num_threads);
}
