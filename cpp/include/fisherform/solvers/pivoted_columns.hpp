// Cholesky's method with pivoting, stopped early: F = L·Lᵀ + R, where R is positive semi-definite. It
// needs only the diagonal of F and the columns of the pivots. Each round draws candidates in proportion to
// diag R, and keeps those that stay large when the others are eliminated.
#pragma once

#include "../operator/entries.hpp"
#include "../support/random.hpp"
#include "solver.hpp"

namespace fisherform::detail {

/// The pivots and their own rows of L, from which all other rows follow. Lᵀ is stored, over slots.
struct Elimination {
  struct Round {
    Index first;
    Matrix<double> earlier;  // the pivots' rows of L, up to this round
    Matrix<double> inverse;  // of their triangle within it, which is well conditioned
  };
  std::vector<Parameter> pivots;
  std::vector<Round> rounds;

  Index rank() const { return static_cast<Index>(pivots.size()); }

  /// Takes the earlier rows of `part` out of the columns of F in the round's rows.
  static void reduce(const Round& round, View<double> part) {
    const Index count = round.earlier.rows();
    const View<double> target{part[round.first], count, part.cols, part.stride};
    const View<const double> done{part.data, round.first, part.cols, part.stride};
    if (count > 32 && round.first > 256)
      return kernels<double>().add_product(target, view_of(round.earlier), done, Transposed::neither, -1);
    kernels<double>().thin_product(target, view_of(round.earlier), done, -1, true);
  }

  /// Turns reduced columns into rows of Lᵀ, in place: from the last few up, as the inverse is triangular.
  static void normalise(const Round& round, View<double> part) {
    constexpr Index height = 4;  // the kernel reads all of so many rows before it writes them
    for (Index end = round.inverse.rows(); end > 0; end -= height) {
      const Index first = std::max<Index>(0, end - height);
      kernels<double>().thin_product({part[round.first + first], end - first, part.cols, part.stride},
                                     {&round.inverse(first, 0), end - first, end, round.inverse.cols()},
                                     {part[round.first], end, part.cols, part.stride}, 1, false);
    }
  }

  /// Y·Lᵀ is the result times the pivots' columns of F, though with fewer digits.
  Matrix<double> on_columns(Matrix<double> Y) const {
    for (auto round = rounds.rbegin(); round != rounds.rend(); ++round) {
      const Matrix<double> own =
          product<double>(Y.middleCols(round->first, round->inverse.rows()), round->inverse);
      Y.middleCols(round->first, own.cols()) = own;
      if (round->first > 0) add_product<double>(Y.leftCols(round->first), own, round->earlier, -1);
    }
    return Y;
  }
};

/// For each free parameter u, a scale d_u such that entry (u, v) is known to about ε·√(d_u·d_v). Small
/// parameters get that of an ordinary one: their relative accuracy would cost pivots, and gain nothing.
inline Vector<double> rounding_scales(const Vector<double>& diagonal, const EntryError<double>& entries) {
  Vector<double> scales = entries.growth * diagonal;
  if (entries.floor.size() > 0) scales += entries.floor / epsilon<double>();
  scales.array() += 0.1 * scales.mean() + std::numeric_limits<double>::min();
  return scales;
}

class PivotedColumns {
 public:
  PivotedColumns(FisherOperator<double>& fisher, const Vector<double>& diagonal, const Vector<double>& scales)
      : fisher_(fisher),
        columns_(fisher),
        left_(columns_.spread(diagonal)),
        weights_(columns_.spread(scales.cwiseInverse())),
        trace_(diagonal.sum()) {
    survey();
  }

  const Elimination& elimination() const { return elimination_; }
  Index rank() const { return elimination_.rank(); }
  View<const double> rows() const { return {rows_.data(), rank(), columns_.size(), rows_.cols()}; }
  double trace() const { return trace_; }
  /// tr R
  double remainder() const { return remainder_; }
  /// Whether R is all rounding error, which is then at most noise() on the scales.
  bool exhausted() const { return !(largest_ > noise_); }
  double noise() const { return noise_; }

  /// One round, of about `wanted` pivots at most.
  void extend(Index wanted) {
    const std::vector<Index> slots = choose(draw(std::clamp<Index>(std::min(rank(), 3 * wanted), 48, 192)));
    const Index first = rank();
    auto count = static_cast<Index>(slots.size());
    // The padding keeps the rows out of each other's cache sets.
    rows_.conservativeResize(first + count, columns_.size() + widest_pack<double>);
    const std::vector<Parameter> pivots = parameters(slots);
    columns_.fill(pivots.data(), 0,
                  {rows_.data() + first * rows_.cols(), count, columns_.size(), rows_.cols()});
    Elimination::Round round{first, entries_at(slots, 0, first), {}};
    for_each_part(count * first, [&](View<double> part, Index) { Elimination::reduce(round, part); });

    // The columns' rounding is not that of the candidates' block, so a pivot may turn out to be noise.
    const Matrix<double> block = entries_at(slots, first, count);
    Matrix<double> factor;
    const auto sound = [&] {
      factor = block.topLeftCorner(count, count);
      bool large = factor_cholesky<double>(factor);
      for (Index r = 0; large && r < count; ++r)
        large = square(factor(r, r)) * weights_[slots[r]] > noise_ / 2;
      return large;
    };
    while (count > 0 && !sound()) count /= 2;
    if (count == 0) {
      noise_ *= 2;
      return;
    }
    Matrix<double> identity = Matrix<double>::Identity(count, count);
    solve_cholesky<double>(factor, identity, Inverse::of_factor);
    round.inverse = identity.transpose();
    round.earlier.conservativeResize(count, first);
    for_each_part(count * count, [&](View<double> part, Index start) {
      Elimination::normalise(round, part);
      for (Index r = first; r < first + count; ++r)
        left_.segment(start, part.cols) -= Eigen::Map<const Vector<double>>(part[r], part.cols).cwiseAbs2();
    });
    elimination_.pivots.insert(elimination_.pivots.end(), pivots.begin(), pivots.begin() + count);
    elimination_.rounds.push_back(std::move(round));
    survey();
  }

 private:
  void survey() {
    double least = remainder_ = largest_ = 0;
    for (Index slot = 0; slot < left_.size(); ++slot) {
      const double relative = left_[slot] * weights_[slot];
      remainder_ += std::abs(left_[slot]);
      least = std::min(least, relative);
      if (relative > largest_) largest_ = relative, top_ = slot;
    }
    noise_ = std::max(noise_, -2 * least);  // R has no negative diagonal, so that is rounding error
  }

  /// The slot with the most left, and others at equal steps along the running sum.
  std::vector<Index> draw(Index count) {
    const auto mass = [&](Index slot) {
      const double relative = left_[slot] * weights_[slot];
      return relative > std::max(noise_, least_share * largest_) ? relative : 0;
    };
    double total = 0;
    for (Index slot = 0; slot < left_.size(); ++slot) total += mass(slot);
    std::vector<Index> slots{top_};
    const double step = total / static_cast<double>(count);
    double until = step * random_.uniform();
    for (Index slot = 0; slot < left_.size(); ++slot) {
      until -= mass(slot);
      if (until >= 0) continue;
      if (slot != top_) slots.push_back(slot);
      until += step * std::ceil(-until / step);
    }
    return slots;
  }

  /// Eliminates within the candidates' block of R, largest first.
  std::vector<Index> choose(const std::vector<Index>& candidates) const {
    Matrix<double> block = principal_block(fisher_, parameters(candidates));
    const Matrix<double> known = entries_at(candidates, 0, rank());
    if (rank() > 0) add_product<double, Transposed::right>(block, known, known, -1);
    Matrix<double> factor(block.rows(), block.rows());
    Vector<double> left = block.diagonal();
    std::vector<Index> chosen;
    for (Index r = 0; r < block.rows(); ++r) {
      const auto relative = [&](Index c) { return left[c] * weights_[candidates[c]]; };
      Index best = 0;
      for (Index c = 1; r > 0 && c < block.rows(); ++c) best = relative(c) > relative(best) ? c : best;
      if (r > 0 && !(relative(best) > std::max(noise_, least_share * largest_))) break;
      chosen.push_back(candidates[best]);
      if (!(left[best] > 0)) break;
      const double pivot = std::sqrt(left[best]);
      for (Index c = 0; c < block.rows(); ++c) {
        factor(c, r) = (block(best, c) - factor.row(c).head(r).dot(factor.row(best).head(r))) / pivot;
        left[c] -= square(factor(c, r));
      }
      left[best] = 0;
    }
    return chosen;
  }

  std::vector<Parameter> parameters(const std::vector<Index>& slots) const {
    std::vector<Parameter> found;
    found.reserve(slots.size());
    for (const Index slot : slots) found.push_back(columns_.parameter(slot));
    return found;
  }

  /// Rows [first, first + count) at some slots, transposed.
  Matrix<double> entries_at(const std::vector<Index>& slots, Index first, Index count) const {
    Matrix<double> found(static_cast<Index>(slots.size()), count);
    for (Index r = 0; r < count; ++r) {
      for (Index c = 0; c < found.rows(); ++c) found(c, r) = rows_(first + r, slots[c]);
    }
    return found;
  }

  template <class Body>
  void for_each_part(Index cost_of_a_slot, const Body& body) {
    constexpr Index width = 384;
    const double time = multiply_add_time<double> * static_cast<double>(cost_of_a_slot * columns_.size());
    parallel_for(blocks_of(columns_.size(), width), threads_for(time), [&](Index task, int) {
      const Index start = task * width;
      body(View<double>{rows_.data() + start, rows_.rows(), std::min(width, columns_.size() - start),
                        rows_.cols()},
           start);
    });
  }

  static constexpr double least_share = 0.02;  // of the largest pivot: smaller ones would amplify rounding

  FisherOperator<double>& fisher_;
  EntryColumns columns_;
  Vector<double> left_, weights_;  // diag R and the inverse scales, by slot
  Matrix<double> rows_;
  Elimination elimination_;
  Random random_{0, 0};
  double trace_, remainder_ = 0, largest_ = 0, noise_ = 16 * epsilon<double>();
  Index top_ = 0;
};

}  // namespace fisherform::detail
