// The excess loss ½E‖f − f₀‖² of a student against a teacher under one Gaussian, and its derivatives.
// Let j run over the units of both networks, with ω = (w, −w_teacher) and κ_ij = Σ_p w_pi·ω_pj:
//   loss = ½ Σ_p ω_pᵀ·Q3·ω_p      ∂/∂J_i = Σ_j κ_ij·Q2(i, j)      ∂/∂w_pi = Σ_j ω_pj·Q3(i, j)
#pragma once

#include <optional>

#include "../moments/tiles.hpp"
#include "loss.hpp"

namespace fisherform::detail {

class PopulationLoss {
 public:
  PopulationLoss(const Weights<double>& student, const Weights<double>& teacher, const Component& component)
      : student_(student, *component.gaussian),
        teacher_(teacher, *component.gaussian),
        share_(component.weight) {}

  void update(const Weights<double>& student) { student_.update(student); }

  /// Adds to `loss` and to the augmented `gradient`. Either may be null.
  void add(const Layout& layout, Loss* loss, Vector<double>* gradient) {
    const Loss own = inner_product(student_, student_, share_, layout, gradient);
    const Loss cross = inner_product(student_, teacher_, -share_, layout, gradient);
    if (loss == nullptr) return;
    if (!teacher_energy_) teacher_energy_ = inner_product(teacher_, teacher_, share_, layout, nullptr);
    loss->value += (own.value + teacher_energy_->value) / 2 + cross.value;
    loss->noise += own.noise + teacher_energy_->noise;
  }

  /// Adds Σ_j κ_ij·Q1′ and Σ_j ω_pj·Q2, where Q1′ = E[φ″(h_i)·φ(h_j)·xxᵀ] is Q1 with one derivative
  /// moved from unit j to unit i.
  void add_curvature(Curvature& curvature) {
    const Index width = student_.width(), n = student_.gaussian().size(), outputs = student_.outputs();
    const Matrix<double> covariance = student_.gaussian().dense();
    for (const Units<double>* other : {&student_, &teacher_}) {
      const double sign = other == &student_ ? share_ : -share_;
      const int threads = threads_for(pair_work(student_, *other) * static_cast<double>(width));
      reserve_workspaces(workspaces_, threads);
      parallel_for(student_.size(), threads, [&](Index unit, int thread) {
        const Tile tile{unit, 1, 0, other->size()};
        compute_tile<RowKind::hessian>(
            student_, *other, tile, workspaces_[thread].tile, [&](Index i, MomentRow<double> row) {
              auto block = curvature.middleRows(i * (width + outputs), width + outputs);
              Matrix<double> x(3 * other->size(), width), y(x.rows(), width);
              double of_covariance = 0;
              for (Index j = 0; j < other->size(); ++j) {
                const Moments<double> m = row.pair(j, false);
                Moments<double> moved{};
                moved[M11] = m[M20], moved[M21] = row[M30][j], moved[M12] = m[M21];
                moved[M31] = row[M40][j], moved[M22] = m[M31], moved[M13] = m[M22];
                double coupling = 0;
                for (Index p = 0; p < outputs; ++p)
                  coupling += sign * student_.w_row(p)[i] * other->w_row(p)[j];
                of_covariance += coupling * moved[M11];
                for (Index a = 0; a < width; ++a) {
                  const Span<double> along{student_.mu()[a], student_.s()(i, a),
                                           a < n ? other->s()(j, a) : 0.0};
                  const Span<double> image = q1_times<false>(moved, along);
                  x.col(a).segment<3>(3 * j) << along.mean, along.own, along.other;
                  y.col(a).segment<3>(3 * j) << coupling * image.mean, coupling * image.own,
                      coupling * image.other;
                  for (Index p = 0; p < outputs; ++p)
                    block(width + p, a) += sign * other->w_row(p)[j] * q2_dot<false>(m, along);
                }
              }
              block.topLeftCorner(n, n) += of_covariance * covariance;
              add_product<double, Transposed::left>(block.topRows(width), x, y);
            });
      });
    }
  }

 private:
  using V = Pack<double>;
  struct Workspace {
    TileWorkspace<double> tile;
    Vector<double> of_s;
  };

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
    compute_tile(rows, cols, tile, workspace.tile, [&](Index i, MomentRow<double> row) {
      V value{}, size{}, mean{}, own{};
      for (Index j = 0; j < tile.width; j += double_lanes) {
        const Moments<V> m = row.pack<fisher_moments>(j);
        const V coupling = sign * rows.coupling(i, cols, tile.col + j);
        const Span<V> q2 = q2_span(m);
        value += coupling * m[M00];
        size += magnitude<V>(coupling * m[M00]);
        mean += coupling * q2.mean;
        own += coupling * q2.own;
        store(&of_s(i - tile.row, j), V(coupling * q2.other));
      }
      loss.value += sum_of_lanes<double>(value);
      loss.noise += 2 * epsilon<double>() * sum_of_lanes<double>(size);
      if (gradient == nullptr) return;
      layout.first(*gradient).row(i) +=
          sum_of_lanes<double>(mean) * rows.mu() + sum_of_lanes<double>(own) * rows.s().row(i);
      for (Index p = 0; p < rows.outputs(); ++p) {
        V sum{};
        for (Index j = 0; j < tile.width; j += double_lanes)
          sum += load(cols.w_row(p) + tile.col + j) * load<double>(row[M00] + j);
        layout.second (*gradient)(p, i) += sign * sum_of_lanes<double>(sum);
      }
    });
    if (gradient == nullptr) return;
    const Index n = rows.gaussian().size();
    add_product<double>(layout.first(*gradient).block(tile.row, 0, tile.height, n), of_s.leftCols(tile.width),
                        cols.s().block(tile.col, 0, tile.width, n));
  }

  Units<double> student_, teacher_;
  double share_;
  std::optional<Loss> teacher_energy_;
  std::vector<Workspace> workspaces_;
  std::vector<Loss> strips_;
};

}  // namespace fisherform::detail
