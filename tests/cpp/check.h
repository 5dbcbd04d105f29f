/* The assertion of the C and C++ tests. It holds in release builds too. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define CHECK(...)                                                              \
  do {                                                                          \
    if (!(__VA_ARGS__)) {                                                       \
      fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #__VA_ARGS__); \
      abort();                                                                  \
    }                                                                           \
  } while (0)
