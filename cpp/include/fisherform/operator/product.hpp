// F·v under one Gaussian in O(k²n + kn²), without forming F. With V and u the two layers of v,
//   out_J[i] = Σ_j (wᵀw)_ij·Q1(i, j)·V_j + (wᵀu)_ij·Q2(i, j)
//   out_w[p, i] = Σ_j w_pj·V_j·Q2(j, i) + u_pj·Q3(i, j)
// That is four matrix products: V·Σ, S·Vᵀ, and a tile of coefficients times each of V·Σ and S.
#pragma once

#include "../moments/tiles.hpp"
#include "operator.hpp"
#include "product_row.hpp"

namespace fisherform::detail {

template <class T>
class Product {
 public:
  /// out += share·F·v, on augmented vectors.
  void add(const Weights<T>& weights, PairMoments<T>& pairs, const Vector<T>& v, Projection projection,
           Vector<T>& out) {
    const Units<T>& units = pairs.units();
    const Index k = units.size(), n = units.gaussian().size();
    const auto first = weights.layout.first(v);
    columns_.setZero(2 + units.outputs(), units.stride());
    columns_.row(0).head(k) = first.cwiseProduct(units.s()).rowwise().sum();
    if (!units.centred()) columns_.row(1).head(k) = first.lazyProduct(units.mu().transpose()).transpose();
    columns_.block(2, 0, units.outputs(), k) = weights.layout.second(v);
    if (n <= most_thin_inputs) {
      across_.setZero(n, units.stride() + widest_pack<T>);  // off the powers of two
      across_.leftCols(k) = first.leftCols(n).transpose();
    }
    if (projection == Projection::none) {
      spread_.resize(k, n);
      multiply_by_covariance<T>(units.gaussian(), spread_, first.leftCols(n));
    }
    // Tall strips repack the right-hand factors less often; short ones stay in cache.
    const Index height = n >= 512 && k >= 1024  ? 4 * tile_height
                         : n >= 128 && k >= 256 ? 2 * tile_height
                                                : tile_height;
    const int threads =
        threads_for(static_cast<double>(k * k) * (2 + 3 * static_cast<double>(n) * multiply_add_time<T>));
    reserve_workspaces(workspaces_, threads);
    parallel_for(blocks_of(k, height), threads, [&](Index task, int thread) {
      for (Index col = 0; col < k; col += tile_width) {
        const Tile tile{task * height, std::min(height, k - task * height), col,
                        std::min(tile_width, k - col)};
        add_tile(weights, pairs, tile, v, projection, workspaces_[thread], out);
      }
    });
  }

 private:
  static constexpr Index most_thin_inputs = 64;

  struct Workspace {
    TileWorkspace<T> tile;
    Vector<T> of_spread, of_s, line;
  };

  void add_tile(const Weights<T>& weights, PairMoments<T>& pairs, const Tile& tile, const Vector<T>& v,
                Projection projection, Workspace& workspace, Vector<T>& out) const {
    const Units<T>& units = pairs.units();
    const UnitArrays<T> arrays = units.arrays();
    const Index n = units.gaussian().size(), stride = whole_packs<T>(tile.width);
    auto out_first = weights.layout.first(out);
    grow(workspace.of_spread, tile.height * stride);
    Eigen::Map<Matrix<T>> of_spread(workspace.of_spread.data(), tile.height, stride);
    auto of_s = zeroed(workspace.of_s, tile.height, stride);  // holds s_i·V_j until it is overwritten
    T* const line = zeroed(workspace.line, 1, stride).data();
    const auto s = units.s().block(tile.row, 0, tile.height, n);
    if (n <= most_thin_inputs) {
      add_product<T>(of_s, s, across_.middleCols(tile.col, stride));
    } else {
      add_product<T, Transposed::right>(of_s.leftCols(tile.width), s,
                                        weights.layout.first(v).block(tile.col, 0, tile.width, n));
    }
    pairs.visit_tile(tile, workspace.tile, [&](Index i, MomentRow<T> row) {
      const ProductSums sums =
          kernels<T>().product_row(arrays, {i, tile.col, tile.width, row, view_of(columns_), pairs.share(),
                                            &of_spread(i - tile.row, 0), &of_s(i - tile.row, 0), line,
                                            view_of(weights.layout.second(out))});
      if (!units.centred()) out_first.row(i) += pairs.share() * sums.mean * units.mu();
      if (projection == Projection::radial) {
        const auto J = weights.first().row(i).head(n);
        const T length = J.squaredNorm(), radial = sums.radial + sums.own * units.scalars(unit_variance)[i];
        if (length > 0) out_first.row(i).head(n) += pairs.share() * radial / length * J;
      } else if (i >= tile.col && i < tile.col + tile.width) {
        of_s(i - tile.row, i - tile.col) += sums.own;
      } else {
        out_first.row(i) += pairs.share() * sums.own * units.s().row(i);
      }
    });
    if (projection == Projection::radial) return;
    auto target = out_first.block(tile.row, 0, tile.height, n);
    add_product<T>(target, of_spread.leftCols(tile.width), spread_.middleRows(tile.col, tile.width),
                   pairs.share());
    add_product<T>(target, of_s.leftCols(tile.width), units.s().block(tile.col, 0, tile.width, n),
                   pairs.share());
  }

  Matrix<T> columns_;  // across units: s_j·V_j, μ·V_j, then the rows of u
  Matrix<T> across_;   // Vᵀ, for few inputs
  Matrix<T> spread_;   // V·Σ
  std::vector<Workspace> workspaces_;
};

}  // namespace fisherform::detail
