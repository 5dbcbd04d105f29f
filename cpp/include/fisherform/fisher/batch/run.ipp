#pragma once

#include <mutex>

#include "../../operator/scalings.hpp"
#include "../../solvers/result_error.hpp"
#include "../../support/memory.hpp"
#include "run.hpp"
#include "stack.hpp"

namespace fisherform::detail {

FISHERFORM_DEFINE Index BatchRequest::result_size() const {
  if (job == BatchJob::dense) return square(layout.size());
  return job == BatchJob::solve || job == BatchJob::eigenvalues ? layout.size() : 1;
}

/// One thread's Fisher, which moves from member to member.
class SingleMembers {
 public:
  /// Returns whether the result is resolved.
  bool run(const BatchRequest& request, const Members& members, Index member, double* out) {
    move_to(request, members, member);
    Fisher& fisher = *fisher_;
    const Index size = fisher.size();
    const SolveOptions& options = request.options;
    const auto scalar = [&](const Computed<double>& computed) {
      *out = computed.value;
      return computed.resolved;
    };
    switch (request.job) {
      case BatchJob::dense: {
        StridedMap<double> matrix(out, size, size, Eigen::OuterStride<>(size));
        fisher.dense(matrix);
        return FisherAccess::improve_dense(fisher, matrix, options.digits);
      }
      case BatchJob::trace: {
        Vector<double> diagonal = fisher.diagonal();
        const bool resolved = FisherAccess::improve_diagonal(fisher, diagonal, options.digits);
        return scalar({diagonal.sum(), resolved});
      }
      case BatchJob::solve: {
        g_.resize(size, 1);
        request.g(member, 1, g_.data());
        const Solution solution = fisher.solve(g_, options);
        std::copy_n(solution.x.data(), size, out);
        return solution.resolved;
      }
      case BatchJob::eigenvalues: {
        const Computed<Vector<double>> values = fisher.eigenvalues(options.digits);
        std::copy_n(values.value.data(), size, out);
        return values.resolved;
      }
      case BatchJob::logdet:
        return scalar(fisher.logdet(options.damping, options.digits));
      case BatchJob::pseudo_logdet:
        return scalar(fisher.pseudo_logdet(options.damping, options.digits));
      case BatchJob::rcond:
        break;
    }
    return scalar(fisher.rcond(options.digits));
  }

  Doubt doubt() const { return FisherAccess::doubt(*fisher_); }

 private:
  void move_to(const BatchRequest& request, const Members& members, Index member) {
    theta_.resize(request.layout.shape().parameters());
    members.thetas(member, 1, theta_.data());
    if (fisher_ && !request.inputs_of) return fisher_->update(theta_);
    fisher_ = std::make_unique<Fisher>(Network(request.layout.shape(), theta_, request.activation),
                                       request.inputs_of ? request.inputs_of(member) : request.inputs,
                                       request.layout.free());
    if (request.extended != nullptr) fisher_->use(*request.extended);
    FisherAccess::use(*fisher_, request.services);
  }

  std::unique_ptr<Fisher> fisher_;
  Vector<double> theta_;
  Eigen::MatrixXd g_;
};

/// One thread's stack.
class LaneMembers {
 public:
  void run(const BatchRequest& request, const StackRecipe& recipe, const Members& members, Index first,
           LaneFisher job) {
    const Index count = job.out.rows, size = recipe.size;
    if (!stack_) stack_ = std::make_unique<Stack>(recipe, request.activation, request.inputs);
    if (!stack_->load(members, first, count)) return;
    if (job.job == BatchJob::logdet && job.zeros > 0 && job.damping == 0) {
      for (Index b = 0; b < count; ++b) *job.out[b] = -std::numeric_limits<double>::infinity();
      std::fill_n(job.done, count, true);
      return;
    }
    job.growth = stack_->growth();
    job.tolerance = six_digits / (4 * job.growth);  // as in SolverChoice::safe_error
    // The floor covers a distortion of expansion_error²/ε times itself, which costs twice its root in a
    // result.
    if (const double expansion = traits_of(request.activation).expansion_error; expansion > 0)
      job.tolerance = std::min(job.tolerance, epsilon<double>() * square(six_digits / (4 * expansion)));
    if (job.job == BatchJob::dense || job.job == BatchJob::trace) job.tolerance = twelve_digits;
    if (job.job == BatchJob::solve) {
      // Below this, the backward error would have to be measured.
      if (request.options.rtol < 10 * static_cast<double>(size) * epsilon<double>() * job.growth) return;
      g_.resize(member_block * size);
      request.g(first, count, g_.data());
      job.g = {g_.data(), count, size, size};
    }
    kernels<double>().lane_fisher(stack_->arrays(), job);
  }

 private:
  std::unique_ptr<Stack> stack_;
  std::vector<double> g_;
};

/// The scaling directions that every member has: those of its units that are wholly free.
inline Index shared_scalings(const BatchRequest& request) {
  const Shape& shape = request.layout.shape();
  const Weights<double> ones(shape, request.activation,
                             Vector<double>(Vector<double>::Ones(shape.parameters())));
  return ScalingDirections(ones, request.layout).count();
}

/// The lanes gain while a pack of matrices stays in cache, and a single call has too little to fill them.
inline bool suits_lanes(const BatchRequest& request, Index count) {
  const Index most = request.job == BatchJob::dense || request.job == BatchJob::trace ? 32 : 64;
  return request.layout.shape().parameters() <= most && request.layout.size() > 0 && count >= 4 &&
         !request.inputs_of && Stack::serves(request.activation, request.inputs) &&
         (request.options.method == Method::automatic || request.options.method == Method::cholesky);
}

/// A large member does better with all the threads, LAPACK and the memory to itself.
inline int threads_across(const BatchRequest& request, Index count) {
  const int most = threads_for(std::numeric_limits<double>::max());
  const bool spectral = request.job == BatchJob::eigenvalues || request.job == BatchJob::rcond ||
                        request.job == BatchJob::pseudo_logdet;
  const Index size = request.layout.size();
  const bool large = size > 1000 || (size > 200 && (spectral || count < most));
  return large || traits_of(request.activation).evaluate ? 1 : most;
}

FISHERFORM_DEFINE BatchDoubts run_batch(const BatchRequest& request, const Members& members,
                                        View<double> out) {
  const SolveOptions& options = request.options;
  require_inputs(request.layout.shape(), request.inputs);
  require_non_negative("damping", options.damping);
  require_positive("rtol", options.rtol);
  if (options.digits < 0 || options.digits > 100)
    reject("digits must be from 0 to 100, not ", options.digits);
  if (options.max_iterations < 1) reject("max_iterations must be at least 1, not ", options.max_iterations);

  MemberLoop loop;
  const auto p = static_cast<double>(request.layout.shape().parameters());
  const double cubic = request.job == BatchJob::dense || request.job == BatchJob::trace ? 0 : p * p * p;
  const Matrix<double>* const samples = samples_of(request.inputs);
  loop.block_time = 40 + p * p + cubic / 16;
  loop.single_time =
      1000 + p * p * (samples != nullptr ? static_cast<double>(samples->rows()) / 8 : 1) + cubic / 4;
  loop.threads = threads_across(request, members.count());

  BatchDoubts doubts;
  std::mutex doubts_mutex;
  std::vector<SingleMembers> singles(loop.threads);
  loop.single = [&](Index member, int thread) {
    if (singles[thread].run(request, members, member, out[member])) return;
    const std::scoped_lock lock(doubts_mutex);
    const auto place = std::lower_bound(doubts.members.begin(), doubts.members.end(), member);
    if (place == doubts.members.begin()) doubts.first = singles[thread].doubt();
    doubts.members.insert(place, member);
  };

  StackRecipe recipe{};
  std::vector<LaneMembers> stacks(loop.threads);
  if (suits_lanes(request, members.count())) {
    const Index zeros = shared_scalings(request);
    const bool factored = request.job == BatchJob::solve || request.job == BatchJob::pseudo_logdet;
    recipe = StackRecipe::of(request.layout);
    // Without damping, scaling directions would break every factor.
    if (zeros < recipe.size && !(factored && zeros > 0 && options.damping == 0)) {
      loop.block = [&, zeros](Index first, Index count, bool* done, int thread) {
        const View<double> rows{out[first], count, out.cols, out.stride};
        stacks[thread].run(request, recipe, members, first,
                           {request.job, options.damping, 0, 0, zeros, {}, rows, done});
      };
    }
  }
  for_each_member(members, loop);
  return doubts;
}

}  // namespace fisherform::detail
