// Parts of F, for methods that cannot afford all of it: columns, the block of a pair of units, and the
// matrix of some of the units. A parameter is named by its unit and its kind (column_job.hpp).
#pragma once

#include "../moments/responses.hpp"
#include "../moments/tiles.hpp"
#include "column_job.hpp"
#include "operator.hpp"

namespace fisherform::detail {

struct Parameter {
  Index unit, kind;
};

inline Index kinds_of(const Layout& layout) { return layout.width() + layout.shape().outputs; }

inline Index augmented_index(const Layout& layout, Parameter p) {
  const Index width = layout.width();
  return p.kind < width ? p.unit * width + p.kind : p.kind * layout.units() + p.unit;
}

/// The position in theta, or −1 for the first layer of the output biases' unit.
inline Index position_of(const Layout& layout, Parameter p) {
  if (p.kind >= layout.width()) return layout.second_position(p.kind - layout.width(), p.unit);
  return p.unit < layout.shape().units ? layout.first_position(p.unit, p.kind) : -1;
}

inline bool is_free(const Layout& layout, Parameter p) {
  const Index position = position_of(layout, p);
  return position >= 0 && layout.is_free(position);
}

/// Σ between the inputs of two kinds of parameter, or 0 if either has none.
inline double covariance_of(const GaussianData& gaussian, Index a, Index b) {
  if (std::max(a, b) >= gaussian.size()) return 0;
  return a == b ? gaussian.variances[a] : gaussian.diagonal() ? 0 : gaussian.covariance(a, b);
}

/// The network of some units, given in rising order, of which the first is not the output biases'.
inline Weights<double> weights_of_units(const Weights<double>& whole, const std::vector<Index>& units) {
  Shape shape = whole.shape();
  shape.output_bias = units.back() == shape.units;
  shape.units = static_cast<Index>(units.size()) - (shape.output_bias ? 1 : 0);
  Weights<double> part(shape, whole.activation, VectorView(Vector<double>::Zero(shape.parameters())));
  for (Index i = 0; i < part.layout.units(); ++i) {
    for (Index kind = 0; kind < kinds_of(whole.layout); ++kind)
      part.augmented[augmented_index(part.layout, {i, kind})] =
          whole.augmented[augmented_index(whole.layout, {units[i], kind})];
  }
  return part;
}

/// Its operator, in which the parameters `free` are. Their units count within `units`.
inline FisherOperator<double> operator_of_units(const FisherOperator<double>& fisher,
                                                const std::vector<Index>& units,
                                                const std::vector<Parameter>& free) {
  Weights<double> part = weights_of_units(fisher.weights(), units);
  Mask mask(part.shape().parameters());
  for (const Parameter& p : free) mask[position_of(part.layout, p)] = true;
  return {std::move(part), fisher.inputs(), std::move(mask)};
}

/// F on a few distinct parameters, in their order.
inline Matrix<double> principal_block(const FisherOperator<double>& fisher, std::vector<Parameter> among) {
  std::vector<Index> units{0};
  for (const Parameter& p : among) units.push_back(p.unit);
  std::sort(units.begin(), units.end());
  units.erase(std::unique(units.begin(), units.end()), units.end());
  for (Parameter& p : among) p.unit = std::lower_bound(units.begin(), units.end(), p.unit) - units.begin();
  FisherOperator<double> part = operator_of_units(fisher, units, among);
  const Matrix<double> dense = part.dense();
  std::vector<Index> at;
  at.reserve(among.size());
  for (const Parameter& p : among) at.push_back(part.layout().free_index(position_of(part.layout(), p)));
  Matrix<double> block(dense.rows(), dense.cols());
  for (Index u = 0; u < block.rows(); ++u) {
    for (Index v = 0; v < block.cols(); ++v) block(u, v) = dense(at[u], at[v]);
  }
  return block;
}

/// Those of one pair of the units of `weights`.
inline Moments<double> moments_of_pair(const Weights<double>& weights, const Units<double>& units, Index i,
                                       Index j) {
  constexpr Index pack = widest_pack<double>;
  const UnitArrays<double> view = units.arrays();
  const Index lane = j % pack;
  std::array<double, all_moments * pack> scratch{};
  const MomentRow<double> row{scratch.data(), pack};
  row[Cij][lane] = units.s().row(i).dot(weights.first().row(j));
  kernels<double>().moment_row(view, i, view, j - lane, lane + 1, RowKind::plain, row);
  return row.pair(lane, view.centred);
}

/// Adds one Gaussian's part of F[unit i, unit j], over all kinds and whatever the mask.
inline void add_unit_block(const Weights<double>& weights, const PairMoments<double>& pairs, Index i, Index j,
                           View<double> out) {
  const UnitArrays<double> units = pairs.units().arrays();
  const Index width = units.width;
  const Moments<double> m = moments_of_pair(weights, pairs.units(), i, j);
  const double share = pairs.share(), scale = share * coupling<double>(units, i, units, j);
  const double *const s_i = pairs.units().s().data() + i * width, *const s_j =
                                                                      pairs.units().s().data() + j * width;
  const auto span = [&](Index a) { return Span<double>{units.mu[a], s_i[a], s_j[a]}; };
  for (Index a = 0; a < width; ++a) {
    const Q1Factors<double> q1 = q1_factors<false>(m, scale, span(a));
    for (Index b = 0; b < width; ++b)
      out[a][b] +=
          q1_entry<false>(q1.gain, covariance_of(pairs.units().gaussian(), a, b), sheared(m, span(b)), q1.y);
    for (Index p = 0; p < units.outputs; ++p) {
      out[a][width + p] += share * units.w_row(p)[i] * q2_dot<false>(m, span(a));
      out[width + p][a] += share * units.w_row(p)[j] * q2_reversed_dot<false>(m, span(a));
    }
  }
  for (Index p = 0; p < units.outputs; ++p) out[width + p][width + p] += share * m[M00];
}

/// Columns of F. Their entries lie in *slots*: by strips of units, within a strip by kind, and then by
/// unit. Kinds that are frozen in every unit have no slots, and other unused slots hold zeros.
class EntryColumns {
 public:
  explicit EntryColumns(FisherOperator<double>& fisher) : fisher_(fisher), layout_(fisher.layout()) {
    for (Index kind = 0; kind < kinds_of(layout_); ++kind) {
      Index unit = 0;
      while (unit < layout_.units() && !is_free(layout_, {unit, kind})) ++unit;
      if (unit < layout_.units()) kinds_.push_back(kind);
    }
    present_.setZero(size());
    visit(0, size(), [&](Index slot, Parameter p) { present_[slot] = is_free(layout_, p) ? 1 : 0; });
  }

  Index strip_size() const { return static_cast<Index>(kinds_.size()) * strip_units; }
  Index strips() const { return blocks_of(layout_.units(), strip_units); }
  Index size() const { return strips() * strip_size(); }
  Parameter parameter(Index slot) const {
    return {slot / strip_size() * strip_units + slot % strip_units,
            kinds_[slot % strip_size() / strip_units]};
  }

  /// Calls body(slot − first, parameter) for the slots of the whole strips [first, first + count).
  template <class Body>
  void visit(Index first, Index count, const Body& body) const {
    for (Index run = 0; run < count; run += strip_units) {
      const Parameter start = parameter(first + run);
      for (Index lane = 0; lane < std::min(strip_units, layout_.units() - start.unit); ++lane)
        body(run + lane, Parameter{start.unit + lane, start.kind});
    }
  }

  /// Moves a vector over the free parameters into slots.
  Vector<double> spread(const VectorView& values) const {
    Vector<double> augmented, slots = Vector<double>::Zero(size());
    layout_.scatter(values, augmented);
    visit(0, size(), [&](Index slot, Parameter p) { slots[slot] = augmented[augmented_index(layout_, p)]; });
    return slots;
  }

  /// Of one entry, in multiply-adds of a matrix product.
  static double entry_cost(FisherOperator<double>& fisher) {
    double cost = fisher.samples() != nullptr ? 3 * static_cast<double>(fisher.samples()->rows()) : 0;
    const auto kinds = static_cast<double>(std::max<Index>(1, fisher.size() / fisher.layout().units()));
    for (const auto& pairs : fisher.components())
      cost += 15 + pair_time(pairs.units(), pairs.units()) / multiply_add_time<double> / kinds;
    return cost;
  }

  /// Row r of `out` becomes the column of parameter of[r], on the whole strips from slot `first` on.
  void fill(const Parameter* of, Index first, View<double> out) const {
    for (Index r = 0; r < out.rows; ++r) std::fill_n(out[r], out.cols, 0.0);
    if (fisher_.samples() != nullptr) return average_over_samples(of, first, out);
    const auto count = static_cast<Index>(kinds_.size());
    const double time =
        entry_cost(fisher_) * multiply_add_time<double> * static_cast<double>(out.rows * out.cols);
    for (const auto& pairs : fisher_.components()) {
      const UnitArrays<double> units = pairs.units().arrays();
      Matrix<double> covariances(out.rows, count);
      for (Index r = 0; r < out.rows; ++r) {
        for (Index c = 0; c < count; ++c)
          covariances(r, c) = covariance_of(pairs.units().gaussian(), of[r].kind, kinds_[c]);
      }
      parallel_for(out.cols / strip_size(), threads_for(time), [&](Index strip, int) {
        const Index at = strip * strip_size(), unit = parameter(first + at).unit;
        for (Index r = 0; r < out.rows; ++r) {
          kernels<double>().column(
              units, {of[r].unit, of[r].kind, unit, kinds_.data(), count, &covariances(r, 0), pairs.share(),
                      &present_[first + at], out[r] + at});
        }
      });
    }
  }

 private:
  /// See Responses::features.
  void average_over_samples(const Parameter* of, Index first, View<double> out) const {
    const Matrix<double>& X = *fisher_.samples();
    const Index width = layout_.width();
    const double time =
        multiply_add_time<double> * static_cast<double>(sample_block * (out.rows + 20) * out.cols);
    for (Index start = 0; start < X.rows(); start += sample_block) {
      const Index rows = std::min(sample_block, X.rows() - start);
      const Responses<double> responses(fisher_.weights(), X.middleRows(start, rows));
      const auto feature = [&](Index t, Parameter p) {
        return p.kind < width ? responses.slope(t, p.unit) * responses.x(t, p.kind)
                              : responses.value(t, p.unit);
      };
      Matrix<double> own(out.rows, rows);
      for (Index at = 0; at < own.size(); ++at) own.data()[at] = feature(at % rows, of[at / rows]);
      parallel_for(out.cols / strip_units, threads_for(time), [&](Index run, int) {
        Matrix<double> others = Matrix<double>::Zero(rows, strip_units);
        for (Index t = 0; t < rows; ++t)
          visit(first + run * strip_units, strip_units,
                [&](Index at, Parameter p) { others(t, at) = feature(t, p); });
        kernels<double>().thin_product({out.data + run * strip_units, out.rows, strip_units, out.stride},
                                       view_of(std::as_const(own)), view_of(std::as_const(others)), 1, true);
      });
    }
    const auto w = fisher_.weights().second();
    const auto route = [&](Index output, Parameter p) {
      return p.kind < width ? w(output, p.unit) : p.kind - width == output ? 1.0 : 0.0;
    };
    for (Index r = 0; r < out.rows; ++r) {
      visit(first, out.cols, [&](Index at, Parameter p) {
        double coupled = 0;
        for (Index output = 0; output < w.rows(); ++output)
          coupled += route(output, of[r]) * route(output, p);
        out[r][at] *= coupled * present_[first + at] / static_cast<double>(X.rows());
      });
    }
  }

  FisherOperator<double>& fisher_;
  const Layout& layout_;
  std::vector<Index> kinds_;
  Vector<double> present_;
};

}  // namespace fisherform::detail
