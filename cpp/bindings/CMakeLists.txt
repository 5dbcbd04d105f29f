include(CheckCXXCompilerFlag)

set(FISHERFORM_VARIANTS "avx512;avx2;baseline" CACHE STRING "The SIMD variants to build")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_path(FISHERFORM_BOOST_INCLUDE boost/multiprecision/cpp_bin_float.hpp
  PATH_SUFFIXES boost_headers/include REQUIRED)

function(fisherform_module name source)
  pybind11_add_module(${name} NO_EXTRAS ${source})
  fisherform_configure(${name})
  install(TARGETS ${name} LIBRARY DESTINATION fisherform)
endfunction()

fisherform_module(_extended extended.cpp)
target_include_directories(_extended SYSTEM PRIVATE ${FISHERFORM_BOOST_INCLUDE})
# This keeps the build short, in modules where -O3 gains little or that few CPUs use.
set(less_optimised $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU,Clang,AppleClang>>:-O2>)
target_compile_options(_extended PRIVATE ${less_optimised})

set(avx2_flag -march=x86-64-v3)
set(avx512_flag -march=x86-64-v4)
foreach(variant IN LISTS FISHERFORM_VARIANTS)
  if(NOT variant STREQUAL "baseline")
    check_cxx_compiler_flag(${${variant}_flag} FISHERFORM_COMPILES_${variant})
    if(NOT FISHERFORM_COMPILES_${variant})
      continue()
    endif()
  endif()
  fisherform_module(_core_${variant} core.cpp)
  target_compile_options(_core_${variant} PRIVATE ${${variant}_flag})
  target_compile_definitions(_core_${variant} PRIVATE FISHERFORM_MODULE=_core_${variant})
endforeach()
if(TARGET _core_baseline AND TARGET _core_avx2)
  target_compile_options(_core_baseline PRIVATE ${less_optimised})
endif()
