// The dense matrix under Gaussian input: spreads the rows of F over threads, and sums a mixture.
#pragma once

#include "../moments/tiles.hpp"
#include "dense_job.hpp"

namespace fisherform::detail {

template <class T>
class DenseFill {
 public:
  void operator()(const Layout& layout, std::vector<PairMoments<T>>& components, View<T> out) {
    const Index k = layout.units(), rows_per_unit = layout.width() + layout.shape().outputs;
    double time = 0;
    Index workspace_size = 0;
    for (auto& pairs : components) {
      if (uses_table(pairs)) pairs.tabulate();
      time += static_cast<double>(layout.size() * layout.shape().parameters()) * 10 * multiply_add_time<T> +
              (uses_table(pairs) ? 0 : static_cast<double>(k * k) * pair_time(pairs.units(), pairs.units()));
      workspace_size = std::max(workspace_size, DensePlan<T>(layout, pairs.units().centred()).size);
    }
    const int threads = threads_for(time);
    reserve_workspaces(workspaces_, threads);
    // Any thread may get work in a refill, which must not allocate.
    for (auto& workspace : workspaces_) {
      if (workspace.size() < workspace_size) workspace.setZero(workspace_size);
    }
    // Long runs of rows, so that two threads seldom fault in the same huge page.
    const Index rows = k * rows_per_unit;
    const Index tasks = std::min<Index>(rows, threads == 1 ? 1 : 4 * threads);
    // With one Gaussian a short fill is one call, and otherwise a unit's rows are summed while in cache.
    const Index run = components.size() == 1 && time < 1e6 ? rows : rows_per_unit;
    parallel_for(tasks, threads, [&](Index task, int thread) {
      const Index end = rows * (task + 1) / tasks;
      for (Index from = rows * task / tasks, to = 0; from < end; from = to) {
        if (time > 1e6) check_interrupt();
        to = std::min((from / run + 1) * run, end);
        for (auto& pairs : components) {
          const GaussianData& gaussian = pairs.units().gaussian();
          const DenseJob<T> job{layout,
                                pairs.units().arrays(),
                                gaussian.diagonal() ? nullptr : gaussian.covariance.data(),
                                pairs.share(),
                                uses_table(pairs) ? pairs.table() : View<T>{},
                                &pairs != components.data(),
                                out,
                                {layout, pairs.units().centred()}};
          kernels<T>().write_rows(job, from, to, workspaces_[thread].data());
        }
      }
    });
  }

 private:
  /// Costly pairs are worth computing once, not twice, while their table is no more than a tile.
  static bool uses_table(const PairMoments<T>& pairs) {
    return !pairs.cheap() && pairs.units().size() <= tile_width;
  }

  std::vector<Vector<T>> workspaces_;
};

}  // namespace fisherform::detail
