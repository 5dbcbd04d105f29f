# A project of its own, as a simulator's would be. Point CMAKE_PREFIX_PATH at an installed fisherform,
# or FISHERFORM_SOURCE at a checkout.
cmake_minimum_required(VERSION 3.18...4.0)
project(fisherform_examples LANGUAGES C CXX)

if(FISHERFORM_SOURCE)
  add_subdirectory(${FISHERFORM_SOURCE} fisherform)
else()
  find_package(fisherform 0.1 CONFIG REQUIRED)
endif()

add_executable(natural_gradient natural_gradient.cpp)
target_link_libraries(natural_gradient PRIVATE fisherform::compiled)

if(TARGET fisherform::c)
  add_executable(caller caller.c)
  target_link_libraries(caller PRIVATE fisherform::c)
endif()
