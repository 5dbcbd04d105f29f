#pragma once

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <string>

#include "memory.hpp"

#if __has_include(<unistd.h>)
#include <sys/resource.h>
#include <unistd.h>
#endif

namespace fisherform::detail {

FISHERFORM_DEFINE double available_bytes() {
  auto bytes = static_cast<double>(std::numeric_limits<Index>::max());
#ifdef _SC_PHYS_PAGES
  bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0) {
    bytes = std::min(bytes, static_cast<double>(address_space.rlim_cur));
  }
#endif
  double value = 0;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::ifstream(path) >> value) bytes = std::min(bytes, value);
  }
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> value) return std::min(bytes, 1024 * value);
  }
  return bytes;
}

FISHERFORM_DEFINE bool fits_in_memory(double bytes) {
  constexpr double too_small_to_ask = 256e6;
  return bytes <= too_small_to_ask || bytes <= available_bytes();
}

FISHERFORM_DEFINE std::string format_bytes(double bytes) {
  const char* unit = "MB";
  bytes /= 1e6;
  for (const char* next : {"GB", "TB", "PB"}) {
    if (bytes < 999.5) break;
    bytes /= 1e3;
    unit = next;
  }
  return text(std::setprecision(3), bytes, " ", unit);
}

FISHERFORM_DEFINE void require_memory(const char* name, Index rows, Index cols, double entry_bytes,
                                      const char* alternative) {
  const double bytes = static_cast<double>(rows) * static_cast<double>(cols) * entry_bytes;
  if (fits_in_memory(bytes)) return;
  throw MemoryError(text(name, " (", rows, " x ", cols, ") needs ", format_bytes(bytes), ", but only ",
                         format_bytes(available_bytes()), " of memory is available; ", alternative));
}

}  // namespace fisherform::detail
