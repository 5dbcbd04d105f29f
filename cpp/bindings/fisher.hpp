#pragma once

#include <fisherform/fisher/access.hpp>
#include <fisherform/operator/operator.hpp>
#include <fisherform/solvers/result_error.hpp>

#include "model.hpp"
#include "progress.hpp"
#include "turns.hpp"

namespace fisherform::bindings {

using Array = py::array_t<double, py::array::c_style>;

/// Defined in extended.cpp, so that only that file compiles extended precision.
const ExtendedPrecision& extended_table();

inline void lapack_eigensolver(double* matrix, Index size, double* values, bool vectors) {
  const WithGil gil;
  const py::none borrowed;
  call_python(py::module_::import("fisherform._operator.spectrum").attr("diagonalise_in_place"),
              Array({size, size}, matrix, borrowed), Array(size, values, borrowed), vectors);
}

inline void arpack_eigenpairs(const detail::Services::Product& product, Index size, double trace, Index count,
                              double* values, double* vectors) {
  const WithGil gil;
  const py::cpp_function apply([&](const Array& v) {
    Array image(size);
    const double* const source = v.data();
    double* const target = image.mutable_data();
    {
      const WithoutGil unlocked;
      product(source, target);
    }
    return image;
  });
  const py::none borrowed;
  call_python(py::module_::import("fisherform._operator.spectrum").attr("fill_largest_eigenpairs"), apply,
              trace, Array(count, values, borrowed), Array({count, size}, vectors, borrowed));
}

/// The C++ Fisher keeps caches, while the Python one may be shared between threads.
class SharedFisher {
 public:
  SharedFisher(const Network& network, const Inputs& inputs, const std::optional<Flags>& free)
      : network_(network), inputs_(inputs), free_(mask_from(free)), fisher_(make()) {}

  Index size() const { return fisher_.size(); }

  template <class Work>
  auto run(const Work& work) {
    const bool waits = turns_.will_come();
    const ShownComputing computing;
    std::optional<Turns::Turn> turn;
    std::optional<Fisher> stand_in;
    if (waits) turn.emplace(turns_);
    return work(waits ? fisher_ : stand_in.emplace(make()));
  }

  /// For work that returns a Computed. Gives its value, and the Doubt if it is not resolved.
  template <class Work>
  auto run_checked(const Work& work) {
    return run([&](Fisher& fisher) {
      auto computed = work(fisher);
      std::optional<std::tuple<const char*, int, bool>> doubt;
      if (!computed.resolved) {
        const detail::Doubt why = detail::FisherAccess::doubt(fisher);
        doubt.emplace(why.cause, why.digits, why.more_digits_would_help);
      }
      return std::pair{std::move(computed.value), doubt};
    });
  }

 private:
  Fisher make() const {
    Fisher fisher(network_, inputs_, free_);
    fisher.use(extended_table());
    detail::FisherAccess::use(fisher, {&lapack_eigensolver, &arpack_eigenpairs});
    return fisher;
  }

  Network network_;
  Inputs inputs_;
  Mask free_;
  Fisher fisher_;
  Turns turns_;
};

/// A new size × size array, or `out` once it is checked.
inline py::array dense_target(Index size, py::handle out) {
  if (out.is_none()) {
    detail::require_dense_fits(size);
    return Array({size, size});
  }
  if (!py::isinstance<py::array_t<double>>(out)) throw py::type_error("out must be a NumPy array of float64");
  auto array = py::reinterpret_borrow<py::array>(out);
  if (array.ndim() != 2 || array.shape(0) != size || array.shape(1) != size) {
    detail::reject("out must have shape (", size, ", ", size, "), not ",
                   std::string(py::str(out.attr("shape"))));
  }
  if (!array.writeable()) detail::reject("out is read-only");
  const auto [inner, outer] = std::minmax({array.strides(0), array.strides(1)});
  const bool aligned = (array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_) != 0;
  if (!aligned || (size > 1 && (inner != sizeof(double) || outer < size * inner))) {
    detail::reject("out must be aligned, with contiguous rows or columns");
  }
  return array;
}

/// F is symmetric, so an array in Fortran order can be filled as its transpose.
inline detail::StridedMap<double> view_of(py::array& target) {
  const Index stride = std::max(target.strides(0), target.strides(1)) / static_cast<Index>(sizeof(double));
  const Index size = target.shape(0);
  return {static_cast<double*>(target.mutable_data()), size, size,
          Eigen::OuterStride<>(std::max(stride, size))};
}

/// In the order of Method.
inline constexpr std::array<const char*, 8> method_names{
    "auto", "cholesky", "cg", "low_rank", "row_space", "cg-kronecker", "cg-hermite", "cg-low_rank"};

inline Method method_named(std::string_view name) {
  std::string known;
  for (std::size_t m = 0; m < method_names.size(); ++m) {
    if (name == method_names[m]) return static_cast<Method>(m);
    known += detail::text(m > 0 ? ", '" : "'", method_names[m], "'");
  }
  detail::reject("unknown method '", name, "': use one of ", known);
}

inline void bind_fisher(py::module_& module) {
  using Columns = Eigen::Ref<const Eigen::MatrixXd>;
  using Access = detail::FisherAccess;
  py::class_<SharedFisher>(module, "Fisher", py::module_local())
      .def(py::init<const Network&, const Inputs&, const std::optional<Flags>&>())
      .def("size", &SharedFisher::size)
      .def("dense",
           [](SharedFisher& self, py::handle out, int digits) {
             py::array target = dense_target(self.size(), out);
             auto view = view_of(target);
             const auto checked = self.run_checked([&](Fisher& fisher) {
               fisher.dense(view);
               return Computed<std::nullptr_t>{nullptr, Access::improve_dense(fisher, view, digits)};
             });
             return std::pair{std::move(target), checked.second};
           })
      .def("block", [](SharedFisher& self, Index i,
                       Index j) { return self.run([&](Fisher& fisher) { return fisher.block(i, j); }); })
      .def("apply",
           [](SharedFisher& self, const Columns& v, Eigen::Ref<Eigen::MatrixXd> out) {
             self.run([&](Fisher& fisher) {
               for (Index column = 0; column < v.cols(); ++column) {
                 fisher.apply(v.col(column), out.col(column));
                 detail::check_interrupt();
               }
             });
           })
      .def("diagonal",
           [](SharedFisher& self, int digits) {
             return self.run_checked([&](Fisher& fisher) {
               Computed<Vector<double>> diagonal{fisher.diagonal(), true};
               diagonal.resolved = Access::improve_diagonal(fisher, diagonal.value, digits);
               return diagonal;
             });
           })
      .def("solve",
           [](SharedFisher& self, const Columns& g, double damping, double rtol, std::string_view method,
              Index max_iterations, int digits) {
             const SolveOptions options{damping, rtol, method_named(method), max_iterations, digits};
             SolveDetails details;
             auto [solution, doubt] = self.run_checked([&](Fisher& fisher) {
               Solution found = fisher.solve(g, options);
               details = fisher.solve_details();
               const bool resolved = found.resolved;
               return Computed<Solution>{std::move(found), resolved};
             });
             return std::tuple{std::move(solution.x), doubt, solution.iterations,
                               method_names[static_cast<std::size_t>(details.method)], details.backward};
           })
      .def("inverse",
           [](SharedFisher& self, double damping, int digits) {
             return self.run_checked([&](Fisher& fisher) { return fisher.inverse(damping, digits); });
           })
      .def("logdet",
           [](SharedFisher& self, double damping, int digits, bool pseudo) {
             return self.run_checked([&](Fisher& fisher) {
               return pseudo ? fisher.pseudo_logdet(damping, digits) : fisher.logdet(damping, digits);
             });
           })
      .def("eigenvalues",
           [](SharedFisher& self, int digits) {
             return self.run_checked([&](Fisher& fisher) { return fisher.eigenvalues(digits); });
           })
      .def("rcond",
           [](SharedFisher& self, int digits) {
             return self.run_checked([&](Fisher& fisher) { return fisher.rcond(digits); });
           })
      .def("eigenpairs",
           [](SharedFisher& self, Index count, int digits) {
             auto [pairs, doubt] =
                 self.run_checked([&](Fisher& fisher) { return Access::eigenpairs(fisher, count, digits); });
             return std::tuple{std::move(pairs.values), std::move(pairs.vectors), doubt};
           })
      .def("estimate",
           [](SharedFisher& self, bool logdet, double damping, std::uint64_t seed, Index probes) {
             const Estimate found = self.run([&](Fisher& fisher) {
               return logdet ? fisher.estimate_logdet(damping, {seed, probes})
                             : fisher.effective_dimension(damping, {seed, probes});
             });
             return std::pair{found.value, found.standard_error};
           })
      .def("spectral_density",
           [](SharedFisher& self, std::uint64_t seed, Index probes, Index steps, Index bins,
              const VectorView& edges) {
             SpectralDensity found = self.run([&](Fisher& fisher) {
               return fisher.spectral_density({{seed, probes}, steps, bins, edges});
             });
             return py::make_tuple(std::move(found.value), std::move(found.standard_error),
                                   std::move(found.edges));
           })
      .def(
          "frobenius_norm",
          [](SharedFisher& self) { return self.run([](Fisher& fisher) { return fisher.frobenius_norm(); }); })
      .def("nullity", [](SharedFisher& self) { return self.run(&Access::nullity); });
}

}  // namespace fisherform::bindings
