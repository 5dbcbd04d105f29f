#pragma once

#include "checks.hpp"
#include "layout.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE Layout::Layout(const Shape& shape, Mask free) : shape_(shape), free_(std::move(free)) {
  if (!free_.empty()) {
    require_length("free", static_cast<Index>(free_.size()), shape.parameters(), "parameter");
    for (Index position = 0; position < shape.parameters(); ++position) {
      if (free_[position]) positions_.push_back(position);
    }
    if (positions_.empty()) reject("free marks no parameter as free");
    if (positions_.size() == free_.size()) free_.clear();
  }
}

}  // namespace fisherform::detail
