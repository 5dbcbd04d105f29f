// One job for every member of a batch: in the lanes where that is sure to do, and otherwise by a Fisher.
#pragma once

#include "../access.hpp"
#include "lane_job.hpp"
#include "members.hpp"

namespace fisherform::detail {

/// Entries of F that may err by more than this are left to a Fisher, which decides on more digits.
inline constexpr double twelve_digits = 1e-12;

struct BatchRequest {
  BatchJob job;
  const Layout& layout;
  const ActivationFunction& activation;
  const Inputs& inputs;
  SolveOptions options{};  // other jobs read its damping and digits
  const ExtendedPrecision* extended = nullptr;
  Services services{};
  ReadRows g{};
  /// If set, each member has inputs of its own.
  std::function<Inputs(Index member)> inputs_of{};

  /// The length of one member's result.
  Index result_size() const;
};

struct BatchDoubts {
  std::vector<Index> members;  // that are not resolved, ascending
  Doubt first{};
};

/// `out` has a row for each member. It may be where `g` is read from.
BatchDoubts run_batch(const BatchRequest& request, const Members& members, View<double> out);

}  // namespace fisherform::detail
