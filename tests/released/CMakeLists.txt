# A user's project against the CMake package of release 0.1.0, where the core is header-only.
cmake_minimum_required(VERSION 3.18...4.0)
project(released LANGUAGES C CXX)
enable_testing()

find_package(fisherform 0.1 CONFIG REQUIRED)
find_path(BOOST_HEADERS boost/multiprecision/cpp_bin_float.hpp PATH_SUFFIXES boost_headers/include REQUIRED)

add_executable(in_cxx program.cpp)
target_link_libraries(in_cxx PRIVATE fisherform::fisherform)
target_include_directories(in_cxx SYSTEM PRIVATE ${BOOST_HEADERS})
target_compile_definitions(in_cxx PRIVATE WITH_EXTENDED)
add_test(NAME in_cxx COMMAND in_cxx)

add_executable(in_c program.c)
target_link_libraries(in_c PRIVATE fisherform::c m)
add_test(NAME in_c COMMAND in_c)
