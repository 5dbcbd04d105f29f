// Transposes of small arrays, done by shuffling packs.
#pragma once

#include <array>
#include <type_traits>
#include <utility>

#include "simd.hpp"

namespace fisherform::detail {

/// Lanes First, First + 2, … of a, followed by those of b.
template <std::size_t First, class V, std::size_t... Lane>
FISHERFORM_INLINE V alternate_lanes(const V& a, const V& b, std::index_sequence<Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (2 * Lane + First)...);
#elif defined(__GNUC__)
  return __builtin_shuffle(a, b, BitsPack{(2 * Lane + First)...});
#endif
}

/// Transposes a square of lanes × lanes values, in registers.
template <class T>
FISHERFORM_INLINE void transpose_square(const T* source, Index source_stride, T* target,
                                        Index target_stride) {
  constexpr Index size = lanes<T>;
  std::array<Pack<T>, size> rows;
  for (Index r = 0; r < size; ++r) rows[r] = load(source + r * source_stride);
  if constexpr (size > 1) {
    // Each round rotates the bits of an entry's index, (row, lane), by one place.
    for (Index rotated = 1; rotated < size; rotated *= 2) {
      const auto old = rows;
      for (Index r = 0; r < size / 2; ++r) {
        rows[r] = alternate_lanes<0>(old[2 * r], old[2 * r + 1], std::make_index_sequence<size>{});
        rows[r + size / 2] = alternate_lanes<1>(old[2 * r], old[2 * r + 1], std::make_index_sequence<size>{});
      }
    }
  }
  for (Index r = 0; r < size; ++r) store(target + r * target_stride, rows[r]);
}

template <Index Count, class T>
void interleave_fixed(const T* __restrict planes, Index stride, Index length, T* __restrict out) {
  for (Index j = 0; j < length; ++j) {
    for (Index b = 0; b < Count; ++b) out[j * Count + b] = planes[b * stride + j];
  }
}

/// out[j·out_stride + b] = planes[b·stride + j]
template <class T>
void transpose_planes(const T* planes, Index stride, Index count, Index length, T* out, Index out_stride) {
  if (std::is_same_v<T, double> && count == out_stride) {  // constant counts compile to shuffles
    if (count == 1) return interleave_fixed<1>(planes, stride, length, out);
    if (count == 2) return interleave_fixed<2>(planes, stride, length, out);
    if (count == 3) return interleave_fixed<3>(planes, stride, length, out);
    if (count == 4) return interleave_fixed<4>(planes, stride, length, out);
  }
  const Index whole_length = length / lanes<T> * lanes<T>, whole_count = count / lanes<T> * lanes<T>;
  for (Index j = 0; j < whole_length; j += lanes<T>) {
    for (Index b = 0; b < whole_count; b += lanes<T>)
      transpose_square(planes + b * stride + j, stride, out + j * out_stride + b, out_stride);
  }
  for (Index j = whole_count == count ? whole_length : 0; j < length; ++j) {
    for (Index b = j < whole_length ? whole_count : 0; b < count; ++b)
      out[j * out_stride + b] = planes[b * stride + j];
  }
}

}  // namespace fisherform::detail
