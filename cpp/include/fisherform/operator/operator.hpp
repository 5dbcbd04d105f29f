// The Fisher matrix as a linear operator in any scalar type, whatever the inputs are.
#pragma once

#include "../model/inputs.hpp"
#include "../support/memory.hpp"
#include "entry_error.hpp"

namespace fisherform::detail {

inline void require_dense_fits(Index size, double entry_bytes = sizeof(double)) {
  require_memory("the dense Fisher matrix", size, size, entry_bytes,
                 "use the Fisher operator's products (fisher @ v), solve, diagonal, eigh, estimate_logdet or "
                 "spectral_density, which never form it, or free fewer parameters");
}

enum class Projection {
  none,
  /// Only the part of a product's out_J[i] along J_i, which takes one matrix product instead of four. The
  /// biases and the second layer are still exact.
  radial,
};

template <class T>
class PairMoments;

template <class T>
class FisherOperator {
 public:
  FisherOperator(Weights<T> weights, Inputs inputs, Mask free = {});
  FisherOperator(FisherOperator&&) noexcept;
  FisherOperator& operator=(FisherOperator&&) noexcept;
  ~FisherOperator();

  /// So that even the first update allocates nothing.
  void reserve_for_updates();
  /// Takes a checked theta. If its units overflow, the old weights stay.
  void update(const VectorView& theta);

  const Weights<T>& weights() const { return weights_; }
  const Inputs& inputs() const { return inputs_; }
  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape(); }
  Index size() const { return layout_.size(); }
  const Matrix<double>* samples() const { return samples_of(inputs_); }
  /// One for each Gaussian of the inputs: see moments/tiles.hpp.
  std::vector<PairMoments<T>>& components();

  void fill(StridedMap<T> out);
  Matrix<T> dense();
  /// out = F·v on augmented vectors, ignoring the mask. In double only.
  void apply(const Vector<T>& v, Vector<T>& out, Projection projection = Projection::none);
  /// The diagonal as an augmented vector, in O(kn).
  Vector<T> diagonal() const;
  /// G = (wᵀw) ∘ E[φ′(h_i)·φ′(h_j)] over the augmented units. Away from the span of J, F is G ⊗ Σ.
  Matrix<T> gains();

  /// At most O(kn).
  EntryError<T> entry_error() const;
  /// entry_error().growth, in O(k).
  double rounding_growth() const;

 private:
  struct Work;
  void tabulate_if_useful();

  Weights<T> weights_;
  Inputs inputs_;
  Layout layout_;
  std::unique_ptr<Work> work_;
};

}  // namespace fisherform::detail
