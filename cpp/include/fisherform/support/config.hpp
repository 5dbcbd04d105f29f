// The one switch between header-only and compiled use, and the namespace that keeps builds apart.
#pragma once

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error \
    "fisherform needs IEEE arithmetic for its checks and its accuracy: compile this file without -ffast-math"
#endif

// An .hpp file declares, and the .ipp file beside it defines. With FISHERFORM_COMPILED the definitions
// are built once, from cpp/src. Without it fisherform.hpp includes them.
#ifdef FISHERFORM_COMPILED
#define FISHERFORM_DEFINE
#else
#define FISHERFORM_DEFINE inline
#endif

// Pack sizes, and Eigen's alignment and allocator, depend on the SIMD width, while the linker and the
// loader merge everything of one name. So each width has names of its own.
#if defined(__AVX512F__)
#define FISHERFORM_SIMD simd512
#elif defined(__AVX__)
#define FISHERFORM_SIMD simd256
#else
#define FISHERFORM_SIMD simd128
#endif

namespace fisherform {
inline namespace FISHERFORM_SIMD {
// Declared here first, so that `namespace fisherform::detail` reopens this one. Clang 14 names a symbol by
// how its namespace is spelt, so a function's declaration and its definition must open it in the same way.
namespace detail {}
}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
