// The dense matrix under Gaussian input, written row by row in one pass over memory.
//   F[J_i, J_j] = (wᵀw)_ij·Q1     F[J_i, w_pj] = w_pi·Q2     F[w_pi, w_qj] = δ_pq·Q3
// Nothing is mirrored. Instead both (u, v) and (v, u) are evaluated by the same operations on the
// same numbers, lower unit and lower input first, which makes F exactly symmetric.
#pragma once

#include "../moments/lemma.hpp"
#include "../moments/tiles.hpp"
#include "../support/transpose.hpp"

namespace fisherform::detail {

/// A few rows of one unit's first-layer weights. Written together, they share factors while those are in
/// cache.
template <class T>
struct RowBatch {
  static constexpr Index capacity = 4;
  Index count = 0;
  Index inputs[capacity]{};
  T* rows[capacity]{};
};

/// Writes the rows of F that belong to one hidden unit i. A *plane* is an array across the units j.
template <class T, bool Centred>
class RowWriter {
 public:
  RowWriter(const Layout& layout, const PairMoments<T>& pairs, Vector<T>& workspace)
      : layout_(layout),
        units_(pairs.units()),
        share_(pairs.share()),
        k_(layout.shape().units),
        n_(layout.shape().inputs),
        width_(layout.width()),
        stride_(units_.stride() + (units_.stride() > 64 ? lanes<T> : 0)),  // off the powers of two
        span_(whole_packs<T>(n_ + 1)),
        wide_(lanes<T> > 1 && n_ >= 8) {
    const Index planes = fisher_moments + 1 + (factor_count + 1) * width_ + units_.outputs();
    const Index size = planes * stride_ + span_ * (wide_ ? factor_count * k_ : 0) +
                       RowBatch<T>::capacity * (span_ + layout.shape().parameters());
    if (workspace.size() < size) workspace.setZero(size);
    moments_ = {workspace.data(), stride_};
    gain_ = moments_[fisher_moments];
    factors_ = gain_ + stride_;
    planes_ = factors_ + factor_count * width_ * stride_;
    sigma_ = planes_ + (width_ + units_.outputs()) * stride_;
    by_unit_ = sigma_ + RowBatch<T>::capacity * span_;
    spare_rows_ = by_unit_ + (wide_ ? factor_count * k_ * span_ : 0);
  }

  /// Scratch for the rows of a batch that cannot be written in place.
  T* spare_row(Index slot) const { return spare_rows_ + slot * layout_.shape().parameters(); }

  MomentRow<T> compute_moments(Index i) const {
    units_.covariance_row(i, moments_[Cij]);
    moment_row<RowKind::symmetric>(units_, i, units_, 0, units_.size(), moments_);
    return moments_;
  }

  /// Factors the blocks of unit i as F[J_i, J_j] = gain·Σ + x·yᵀ.
  void factor_blocks(Index i, MomentRow<T> row) const {
    const bool lemma = Centred && units_.rule().size == 1;
    for (Index j = 0; j < k_; j += lanes<T>) {
      const auto lower = index_below<T>(j, i);
      const Moments<V> m = row.template pack<moments_of<Centred>>(j).transposed_where(lower);
      const V coupling = share_ * units_.coupling(i, units_, j), gain = coupling * m[M11];
      const V first_inverse_a =
          lower ? load(units_.scalars(inverse_a) + j) : splat(units_.scalars(inverse_a)[i]);
      store(gain_ + j, gain);
      for (Index a = 0; a < width_; ++a) {
        const Span<V> s = coordinates(i, j, a);
        Factors<V> f{{s.mean, lower ? s.other : s.own, lower ? s.own : s.other}, {}};
        if (lemma) {
          f = sherman_morrison<V>(gain, coupling * m[M13], first_inverse_a, m[Cij], f.x.own, f.x.other);
        } else {
          const Span<V> y = q1_times<Centred>(m, f.x);
          f.y = {coupling * y.mean, coupling * y.own, coupling * y.other};
        }
        store_span(factor(0, a) + j, f.x);
        store_span(factor(rank, a) + j, f.y);
      }
    }
    for (Index f = 0; wide_ && f < factor_count; ++f) {
      transpose_planes(factor(f, 0), stride_, n_, k_, by_unit_ + f * span_, factor_count * span_);
    }
  }

  /// The rows of the weights from the batch's inputs to unit i, after factor_blocks(i).
  void write_first(Index i, const RowBatch<T>& batch, MomentRow<T> row) const {
    for (Index r = 0; r < batch.count; ++r) load_covariance_row(batch.inputs[r], sigma_ + r * span_);
    const Index run = wide_ ? blocks_of(512, n_) : 0;  // units whose factors fit in the first cache
    for (Index j = 0; wide_ && j < k_; j += run) {
      for (Index r = 0; r < batch.count; ++r)
        write_wide_blocks(batch.inputs[r], sigma_ + r * span_, j, std::min(j + run, k_), batch.rows[r]);
    }
    for (Index r = 0; r < batch.count; ++r)
      write_across_units(i, batch.inputs[r], sigma_ + r * span_, row, batch.rows[r]);
  }

  /// The row of the weight from unit i to output p.
  void write_second(Index i, Index p, MomentRow<T> row, T* out) const {
    for (Index j = 0; j < units_.size(); j += lanes<T>) {
      const Moments<V> m = row.template pack<moments_of<Centred>>(j);
      const V w = share_ * load(units_.w_row(p) + j);
      for (Index b = 0; b < width_; ++b)
        store(plane(b) + j, V(w * q2_reversed_dot<Centred>(m, coordinates(i, j, b))));
      for (Index q = 0; q < units_.outputs(); ++q)
        store(plane(width_ + q) + j, q == p ? V(share_ * m[M00]) : V{});
    }
    write_planes(true, out);
  }

 private:
  using V = Pack<T>;
  static constexpr Index rank = Centred ? 2 : 3, factor_count = 2 * rank;

  T* factor(Index f, Index a) const { return factors_ + (f * width_ + a) * stride_; }
  T* plane(Index b) const { return planes_ + b * stride_; }

  FISHERFORM_INLINE Span<V> coordinates(Index i, Index j, Index a) const {
    return {Centred ? V{} : splat(units_.mu()[a]), splat(units_.s_column(a)[i]),
            load(units_.s_column(a) + j)};
  }
  FISHERFORM_INLINE void store_span(T* first, const Span<V>& span) const {
    store(first, span.own);
    store(first + width_ * stride_, span.other);
    if constexpr (!Centred) store(first + 2 * width_ * stride_, span.mean);
  }
  static FISHERFORM_INLINE Span<V> load_span(const T* first, Index step) {
    return {Centred ? V{} : load(first + 2 * step), load(first), load(first + step)};
  }
  static FISHERFORM_INLINE Span<V> splat_span(const T* first, Index step) {
    return {Centred ? V{} : splat(first[2 * step]), splat(first[0]), splat(first[step])};
  }
  static FISHERFORM_INLINE V entry(const V& gain, const V& sigma, const Span<V>& x, const Span<V>& y) {
    return multiply_add(gain, sigma, combine<Centred>(x, y));
  }

  void load_covariance_row(Index a, T* sigma) const {
    const GaussianData& gaussian = units_.gaussian();
    const bool full = a < n_ && !gaussian.diagonal();
    for (Index b = 0; b < n_; ++b) sigma[b] = full ? gaussian.covariance(a, b) : 0.0;
    if (a < n_) sigma[a] = gaussian.variances[a];
    sigma[n_] = 0;
  }

  /// Whatever write_wide_blocks leaves of the row of input a, with packs that run across the units.
  void write_across_units(Index i, Index a, const T* sigma_row, MomentRow<T> row, T* out) const {
    for (Index b = wide_ ? n_ : 0; b < width_; ++b) {
      const T* x = factor(0, std::min(a, b));
      const T* y = factor(rank, std::max(a, b));
      const Index step = width_ * stride_;
      const V sigma = splat(sigma_row[b]);
      T* const target = plane(b);
      for (Index j = 0; j < k_; j += lanes<T>) {
        store(target + j, entry(load<T>(gain_ + j), sigma, load_span(x + j, step), load_span(y + j, step)));
      }
    }
    for (Index p = 0; p < units_.outputs(); ++p) {
      const T w = share_ * units_.w_row(p)[i];
      for (Index j = 0; j < units_.size(); j += lanes<T>) {
        const V q2 = q2_dot<Centred>(row.template pack<moments_of<Centred>>(j), coordinates(i, j, a));
        store(plane(width_ + p) + j, V(w * q2));
      }
    }
    write_planes(!wide_, out);
  }

  /// With many inputs, packs run along each block's row and go straight to the output.
  void write_wide_blocks(Index a, const T* sigma, Index from, Index to, T* row) const {
    const Index n = n_, span = span_, step = width_ * stride_;
    const Index straddle = std::min(a / lanes<T> * lanes<T>, n);  // the pack that holds column a
    for (Index j = from; j < to; ++j) {
      T* const out = row + j * n;
      const V gain = splat(gain_[j]);
      const Span<V> x_a = splat_span(factor(0, a) + j, step), y_a = splat_span(factor(rank, a) + j, step);
      const T* const x = by_unit_ + j * factor_count * span;
      const T* const y = x + rank * span;
      const auto before = [&](Index b) { return entry(gain, load(sigma + b), load_span(x + b, span), y_a); };
      const auto after = [&](Index b) { return entry(gain, load(sigma + b), x_a, load_span(y + b, span)); };
      Index b = 0;
      for (; b < straddle; b += lanes<T>) store(out + b, before(b));
      if (b >= n) continue;
      store_first(out + b, index_below<T>(b, a) ? before(b) : after(b), n - b);
      for (b += lanes<T>; b < n; b += lanes<T>) store_first(out + b, after(b), n - b);
    }
  }

  /// Moves the planes to their positions in theta.
  void write_planes(bool with_J, T* out) const {
    if (with_J) transpose_planes(plane(0), stride_, n_, k_, out, n_);
    if (width_ > n_) std::copy_n(plane(n_), k_, out + layout_.first_position(0, n_));
    for (Index p = 0; p < units_.outputs(); ++p) {
      std::copy_n(plane(width_ + p), k_, out + layout_.second_position(p, 0));
      if (units_.size() > k_) out[layout_.second_position(p, k_)] = plane(width_ + p)[k_];
    }
  }

  const Layout& layout_;
  const Units<T>& units_;
  T share_;
  Index k_, n_, width_, stride_, span_;
  bool wide_;
  MomentRow<T> moments_{};
  T* gain_;        // one plane
  T* factors_;     // a plane for each factor and input
  T* planes_;      // the row under construction: a plane for each input, then for each output
  T* sigma_;       // the rows of Σ for one batch
  T* by_unit_;     // the factors again, with the inputs contiguous
  T* spare_rows_;  // in the order of theta
};

/// Spreads the rows of F over threads, and applies the mask and the mixture.
template <class T>
class DenseFill {
 public:
  void operator()(const Layout& layout, std::vector<PairMoments<T>>& components, StridedMap<T> out) {
    const Index k = layout.units(), rows_per_unit = layout.width() + layout.shape().outputs;
    double time = 0;
    for (auto& pairs : components) {
      if (uses_table(pairs)) pairs.tabulate();
      time += static_cast<double>(layout.size() * layout.shape().parameters()) * 10 * multiply_add_time<T> +
              (uses_table(pairs) ? 0 : static_cast<double>(k * k) * pair_time(pairs.units(), pairs.units()));
    }
    const int threads = threads_for(time);
    reserve_workspaces(workspaces_, threads);
    // Long runs of rows, so that two threads seldom fault in the same huge page.
    const Index rows = k * rows_per_unit;
    const Index tasks = std::min<Index>(rows, threads == 1 ? 1 : 4 * threads);
    parallel_for(tasks, threads, [&](Index task, int thread) {
      const Index begin = rows * task / tasks, end = rows * (task + 1) / tasks;
      for (Index i = begin / rows_per_unit; i * rows_per_unit < end; ++i) {
        if (time > 1e6) check_interrupt();
        const Index from = std::max<Index>(begin - i * rows_per_unit, 0);
        const Index to = std::min(end - i * rows_per_unit, rows_per_unit);
        for (auto& pairs : components) {
          branch_on(pairs.units().centred(), [&](auto centred) {
            const RowWriter<T, decltype(centred)::value> writer(layout, pairs, workspaces_[thread]);
            write_unit(layout, writer, pairs, &pairs != components.data(), i, from, to, out);
          });
        }
      }
    });
    // A thread that was left without work may get some in a refill, which must not allocate.
    Index largest = 0;
    for (const auto& workspace : workspaces_) largest = std::max(largest, workspace.size());
    for (auto& workspace : workspaces_) {
      if (workspace.size() < largest) workspace.setZero(largest);
    }
  }

 private:
  /// Costly pairs are worth computing once, not twice, while their table is no more than a tile.
  static bool uses_table(const PairMoments<T>& pairs) {
    return !pairs.cheap() && pairs.units().size() <= tile_width;
  }

  /// Rows [from, to) of unit i, counting its inputs and then its outputs.
  template <class Writer>
  static void write_unit(const Layout& layout, const Writer& writer, PairMoments<T>& pairs, bool add, Index i,
                         Index from, Index to, StridedMap<T>& out) {
    const Index width = layout.width();
    const auto position = [&](Index r) {
      return r < width ? layout.first_position(i, r) : layout.second_position(r - width, i);
    };
    const auto target = [&](Index r) { return &out(layout.free_index(position(r)), 0); };
    const bool in_place = !add && !layout.masked();
    const auto deliver = [&](Index r, const T* row) {
      if (in_place) return;
      T* const entries = target(r);
      for (Index u = 0; u < layout.size(); ++u)
        entries[u] = add ? T(entries[u] + row[layout.position(u)]) : row[layout.position(u)];
    };
    if (i == layout.shape().units) from = std::max(from, width);  // the constant unit has no inputs
    while (from < to && !layout.is_free(position(from))) ++from;
    if (from >= to) return;
    const MomentRow<T> moments = uses_table(pairs) ? pairs.table_row(i) : writer.compute_moments(i);
    if (from < width) writer.factor_blocks(i, moments);
    for (Index a = from; a < std::min(to, width);) {
      RowBatch<T> batch;
      for (; a < std::min(to, width) && batch.count < RowBatch<T>::capacity; ++a) {
        if (!layout.is_free(position(a))) continue;
        batch.inputs[batch.count] = a;
        batch.rows[batch.count] = in_place ? target(a) : writer.spare_row(batch.count);
        ++batch.count;
      }
      writer.write_first(i, batch, moments);
      for (Index r = 0; r < batch.count; ++r) deliver(batch.inputs[r], batch.rows[r]);
    }
    for (Index r = std::max(from, width); r < to; ++r) {
      if (!layout.is_free(position(r))) continue;
      T* const row = in_place ? target(r) : writer.spare_row(0);
      writer.write_second(i, r - width, moments, row);
      deliver(r, row);
    }
  }

  std::vector<Vector<T>> workspaces_;
};

}  // namespace fisherform::detail
