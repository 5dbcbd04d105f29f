// Refuses allocations that the operating system would grant and then kill the process for.
#pragma once

#include "types.hpp"

namespace fisherform::detail {

/// The least of physical memory, Linux's available memory, and the container's and process's limits.
double available_bytes();
bool fits_in_memory(double bytes);
std::string format_bytes(double bytes);

/// Throws MemoryError unless a rows × cols array, at `entry_bytes` an entry, fits.
void require_memory(const char* name, Index rows, Index cols, double entry_bytes, const char* alternative);

}  // namespace fisherform::detail
