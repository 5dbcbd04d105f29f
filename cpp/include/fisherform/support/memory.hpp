// Refuses allocations that the operating system would grant and then kill the process for.
#pragma once

#include "types.hpp"

namespace fisherform::detail {

/// The least of physical memory, Linux's available memory, and what is left under the limits of the process,
/// its control group and that group's ancestors. `root` holds proc and sys.
double available_bytes(const std::string& root = "");
bool fits_in_memory(double bytes);
std::string format_bytes(double bytes);

/// The failure's own message if it is a MemoryError, and otherwise one that says what ran out.
std::string describe(const std::bad_alloc& failure);

/// Throws MemoryError unless a rows × cols array, at `entry_bytes` an entry, fits.
void require_memory(const char* name, Index rows, Index cols, double entry_bytes, const char* alternative);

}  // namespace fisherform::detail
