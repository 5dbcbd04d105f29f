// Draws training examples from a task: fresh ones from a teacher, or rows of a data set with replacement.
#pragma once

#include "../support/random.hpp"
#include "task.hpp"

namespace fisherform::detail {

struct Batch {
  Matrix<double> X, y;
};

class Examples {
 public:
  explicit Examples(std::shared_ptr<const TaskData> task)
      : task_(std::move(task)),
        x_(Vector<double>::Ones(task_->inputs.size() + 1)),
        y_(task_->outputs()),
        white_(task_->inputs.size()),
        noise_(std::sqrt(task_->noise_variance)) {
    if (task_->teacher) teacher_.emplace(task_->teacher->layout);
    for (const Component& component : components_of(task_->inputs)) {
      const GaussianData& gaussian = *component.gaussian;
      if (gaussian.diagonal()) {
        roots_.emplace_back(gaussian.variances.cwiseSqrt());
      } else {
        roots_.push_back(gaussian.root());
      }
    }
  }

  /// The latest example. x is followed by the biases' constant 1.
  const double* x() const { return x_.data(); }
  const double* y() const { return y_.data(); }

  FISHERFORM_INLINE void draw(Random& random) {
    if (!teacher_) {
      const Index row = random.below(task_->targets.rows());
      x_.head(white_.size()) = samples_of(task_->inputs)->row(row);
      y_ = task_->targets.row(row);
      return;
    }
    draw_input(random);
    teacher_->evaluate(*task_->teacher, x());
    for (Index p = 0; p < y_.size(); ++p)
      y_[p] = teacher_->outputs[p] + (noise_ > 0 ? noise_ * random.normal() : 0);
  }

  Batch draw(Random& random, Index count) {
    require_memory("a batch", count, x_.size() + y_.size(), sizeof(double), "pass a smaller batch_size");
    Batch batch{Matrix<double>(count, white_.size()), Matrix<double>(count, y_.size())};
    for (Index row = 0; row < count; ++row) {
      draw(random);
      batch.X.row(row) = x_.head(white_.size());
      batch.y.row(row) = y_;
    }
    return batch;
  }

 private:
  FISHERFORM_INLINE void draw_input(Random& random) {
    const auto& components = components_of(task_->inputs);
    std::size_t c = 0;
    if (components.size() > 1) {
      for (double u = random.uniform(); c + 1 < components.size() && u >= components[c].weight; ++c)
        u -= components[c].weight;
    }
    const GaussianData& gaussian = *components[c].gaussian;
    const Index n = white_.size();
    for (Index a = 0; a < n; ++a) white_[a] = random.normal();
    for (Index a = 0; a < n; ++a) {
      const double spread =
          gaussian.diagonal() ? roots_[c](a, 0) * white_[a] : dot(&roots_[c](a, 0), white_.data(), n);
      x_[a] = gaussian.centred() ? spread : spread + gaussian.mean[a];
    }
  }

  std::shared_ptr<const TaskData> task_;
  std::vector<Matrix<double>> roots_;  // Σ = root·rootᵀ; one column of deviations if Σ is diagonal
  std::optional<SingleSample> teacher_;
  Vector<double> x_, y_, white_;
  double noise_;
};

}  // namespace fisherform::detail
