// The policy of the process: the instruction set, threads and fork.
#pragma once

#include <fisherform/support/kernels.hpp>

#include "call.hpp"

#if defined(_OPENMP) && __has_include(<pthread.h>)
#include <pthread.h>
#define FISHERFORM_HANDLES_FORK
#endif

namespace fisherform::bindings {

/// The table of the kernel module that the package chose as it loaded.
inline const detail::Kernels<double>* chosen_kernels = nullptr;

/// The SIMD variants that this CPU can run, best first.
inline std::vector<std::string> supported_variants() {
  std::vector<std::string> variants;
#if defined(__x86_64__) && defined(__GNUC__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw")) {
    variants.emplace_back("avx512");
  }
  if (avx2) variants.emplace_back("avx2");
#endif
  variants.emplace_back("baseline");
  return variants;
}

#ifdef _OPENMP
inline constexpr bool has_openmp = true;
inline int num_threads() {
  ThreadCount::adopt();
  return omp_get_max_threads();
}
#else
inline constexpr bool has_openmp = false;
inline int num_threads() { return 1; }
#endif

inline void bind_process(py::module_& module) {
#ifdef FISHERFORM_HANDLES_FORK
  // A forked child would wait forever for workers that it does not have, so dismiss them first.
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif
  py::register_local_exception_translator(&translate_errors);
  module.def("use_kernels", [](const py::capsule& table) {
    chosen_kernels = table.get_pointer<const detail::Kernels<double>>();
  });
  module.def("set_num_threads", &ThreadCount::set);
  module.attr("has_openmp") = has_openmp;
  module.def("supported_variants", &supported_variants);
  module.def("num_threads", &num_threads);
}

}  // namespace fisherform::bindings
