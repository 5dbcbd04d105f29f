# Defines fisherform::fisherform, fisherform::compiled in a C++ project, and fisherform::c if the C
# library was installed.
if(NOT TARGET fisherform::fisherform)
  # A project in C alone needs neither Eigen nor OpenMP.
  if(CMAKE_CXX_COMPILER_LOADED AND NOT TARGET Eigen3::Eigen)
    include(CMakeFindDependencyMacro)
    find_dependency(Eigen3 CONFIG PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
  endif()
  include("${CMAKE_CURRENT_LIST_DIR}/fisherformTargets.cmake")

  if(CMAKE_CXX_COMPILER_LOADED AND (NOT DEFINED FISHERFORM_OPENMP OR FISHERFORM_OPENMP))
    find_package(OpenMP QUIET COMPONENTS CXX)
    if(OpenMP_CXX_FOUND)
      target_link_libraries(fisherform::fisherform INTERFACE OpenMP::OpenMP_CXX)
    endif()
  endif()
endif()

if(CMAKE_CXX_COMPILER_LOADED)
  include("${CMAKE_CURRENT_LIST_DIR}/fisherformCompiled.cmake")
  fisherform_define_compiled("${CMAKE_CURRENT_LIST_DIR}/../../fisherform/src")
endif()
