// The excess loss ½E‖f − f₀‖² of a student against a teacher under one Gaussian, and its derivatives.
// Let j run over the units of both networks, with ω = (w, −w_teacher) and κ_ij = Σ_p w_pi·ω_pj:
//   loss = ½ Σ_p ω_pᵀ·Q3·ω_p      ∂/∂J_i = Σ_j κ_ij·Q2(i, j)      ∂/∂w_pi = Σ_j ω_pj·Q3(i, j)
#pragma once

#include <optional>

#include "../moments/tiles.hpp"
#include "loss.hpp"
#include "population_row.hpp"

namespace fisherform::detail {

class PopulationLoss {
 public:
  PopulationLoss(const Weights<double>& student, const Weights<double>& teacher, const Component& component)
      : teacher_(teacher, *component.gaussian, Pairing::other),
        teacher_terms_(teacher_.terms()),
        student_(student, *component.gaussian, Pairing::other, teacher_terms_),
        share_(component.weight) {
    teacher_.lengthen(student_.terms());
  }

  void update(const Weights<double>& student) {
    student_.update(student, teacher_terms_);
    teacher_.lengthen(student_.terms());
  }

  /// Adds to `loss` and to the augmented `gradient`. Either may be null.
  void add(const Layout& layout, Loss* loss, Vector<double>* gradient) {
    const Loss own = inner_product(student_, student_, share_, layout, gradient);
    const Loss cross = inner_product(student_, teacher_, -share_, layout, gradient);
    if (loss == nullptr) return;
    if (!teacher_energy_) {
      teacher_.lengthen(teacher_terms_);  // so that its bits do not depend on the student
      teacher_energy_ = inner_product(teacher_, teacher_, share_, layout, nullptr);
      teacher_.lengthen(student_.terms());
    }
    loss->value += (own.value + teacher_energy_->value) / 2 + cross.value;
    loss->noise += own.noise + teacher_energy_->noise;
  }

  /// Adds Σ_j κ_ij·Q1′ and Σ_j ω_pj·Q2, where Q1′ = E[φ″(h_i)·φ(h_j)·xxᵀ] is Q1 with one derivative
  /// moved from unit j to unit i.
  void add_curvature(Curvature& curvature) {
    const Index height = student_.width() + student_.outputs();
    const Matrix<double> covariance = student_.gaussian().dense();
    for (const Units<double>* other : {&student_, &teacher_}) {
      const int threads = threads_for(pair_work(student_, *other) * static_cast<double>(student_.width()));
      reserve_workspaces(workspaces_, threads);
      parallel_for(student_.size(), threads, [&](Index i, int thread) {
        add_unit_curvature(i, *other, other == &student_ ? share_ : -share_, covariance,
                           workspaces_[thread].tile, curvature.middleRows(i * height, height));
      });
    }
  }

 private:
  struct Workspace {
    TileWorkspace<double> tile;
    Vector<double> of_s;
  };

  void add_unit_curvature(Index i, const Units<double>& other, double sign, const Matrix<double>& covariance,
                          TileWorkspace<double>& workspace, MatrixRef<double> block) const {
    const UnitArrays<double> rows = student_.arrays(), cols = other.arrays();
    const Tile tile{i, 1, 0, cols.size};
    const auto along = [&](Index j, Index a) {
      return Span<double>{rows.mu[a], student_.s()(i, a), a < rows.inputs ? other.s()(j, a) : 0.0};
    };
    compute_tile(student_, other, tile, workspace, [&](Index, MomentRow<double> row) {
      for (Index j = 0; j < cols.size; ++j) {
        const Moments<double> m = row.pair(j, false);
        for (Index p = 0; p < rows.outputs; ++p) {
          for (Index a = 0; a < rows.width; ++a)
            block(rows.width + p, a) += sign * cols.w_row(p)[j] * q2_dot<false>(m, along(j, a));
        }
      }
    });
    Matrix<double> x(3 * cols.size, rows.width), y(x.rows(), rows.width);
    double gain = 0;
    const auto factor = [&](Index, MomentRow<double> row) {
      for (Index j = 0; j < cols.size; ++j) {
        const Moments<double> m = row.pair(j, false);
        const double kappa = sign * coupling<double>(rows, i, cols, j);
        for (Index a = 0; a < rows.width; ++a) {
          const Q1Factors<double> f = q1_factors<false>(m, kappa, along(j, a));
          if (a == 0) gain += f.gain;
          x(3 * j, a) = f.x.mean, x(3 * j + 1, a) = f.x.own, x(3 * j + 2, a) = f.x.other;
          y(3 * j, a) = f.y.mean, y(3 * j + 1, a) = f.y.own, y(3 * j + 2, a) = f.y.other;
        }
      }
    };
    compute_tile(student_, other, tile, workspace, factor, RowKind::curvature);
    block.topLeftCorner(rows.inputs, rows.inputs) += gain * covariance;
    add_product<double, Transposed::left>(block.topRows(rows.width), x, y);
  }

  static double pair_work(const Units<double>& rows, const Units<double>& cols) {
    const double products = 2 * multiply_add_time<double> * static_cast<double>(rows.width());
    return static_cast<double>(rows.size() * cols.size()) * (pair_time(rows, cols) + products);
  }

  /// sign·E[f_rows·f_cols]. Its derivative in the weights of `rows` is added to `gradient`.
  Loss inner_product(const Units<double>& rows, const Units<double>& cols, double sign, const Layout& layout,
                     Vector<double>* gradient) {
    const Index height = pair_time(rows, cols) > 100 ? 2 : tile_height / 2,
                strips = blocks_of(rows.size(), height);
    const int threads = threads_for(pair_work(rows, cols));
    reserve_workspaces(workspaces_, threads);
    strips_.assign(strips, Loss{});
    parallel_for(strips, threads, [&](Index strip, int thread) {
      for (Index col = 0; col < cols.size(); col += tile_width) {
        const Tile tile{strip * height, std::min(height, rows.size() - strip * height), col,
                        std::min(tile_width, cols.size() - col)};
        add_tile(rows, cols, tile, sign, workspaces_[thread], layout, strips_[strip], gradient);
      }
    });
    Loss sum;
    for (const Loss& strip : strips_) sum = {sum.value + strip.value, sum.noise + strip.noise};
    return sum;
  }

  static void add_tile(const Units<double>& rows, const Units<double>& cols, const Tile& tile, double sign,
                       Workspace& workspace, const Layout& layout, Loss& loss, Vector<double>* gradient) {
    auto of_s = zeroed(workspace.of_s, tile.height, whole_packs<double>(tile.width));
    const UnitArrays<double> of_rows = rows.arrays(), of_cols = cols.arrays();
    const View<double> second = gradient != nullptr ? view_of(layout.second(*gradient)) : View<double>{};
    compute_tile(rows, cols, tile, workspace.tile, [&](Index i, MomentRow<double> row) {
      const LossSums sums = kernels<double>().loss_row(
          of_rows, of_cols, {i, tile.col, tile.width, row, sign, &of_s(i - tile.row, 0), second});
      loss.value += sums.value;
      loss.noise += 2 * epsilon<double>() * sums.size;
      if (gradient == nullptr) return;
      layout.first(*gradient).row(i) += sums.own * rows.s().row(i);
      if (!rows.centred()) layout.first(*gradient).row(i) += sums.mean * rows.mu();
    });
    if (gradient == nullptr) return;
    const Index n = rows.gaussian().size();
    add_product<double>(layout.first(*gradient).block(tile.row, 0, tile.height, n), of_s.leftCols(tile.width),
                        cols.s().block(tile.col, 0, tile.width, n));
  }

  Units<double> teacher_;
  Index teacher_terms_;  // what the teacher's units want for themselves
  Units<double> student_;
  double share_;
  std::optional<Loss> teacher_energy_;
  std::vector<Workspace> workspaces_;
  std::vector<Loss> strips_;
};

}  // namespace fisherform::detail
