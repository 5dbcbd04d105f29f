#include "fisherform.h"

#include <cstdio>
#include <fisherform/fisherform.hpp>
#include <optional>

struct fisherform_inputs {
  fisherform::Inputs inputs;
  std::optional<fisherform::Gaussian> gaussian;  // unless it is a mixture
};

struct fisherform_activation {
  fisherform::ActivationFunction function;
};

struct fisherform_fisher {
  fisherform::Fisher fisher;
  fisherform::Index parameters;
};

namespace {

using namespace fisherform;
using detail::reject;

struct Unresolved : std::runtime_error {
  Unresolved()
      : std::runtime_error(
            "the Fisher matrix is too close to singular for double precision. Pass a larger damping") {}
};

struct CallbackFailed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Work>
fisherform_status guarded(fisherform_error* error, const Work& work) noexcept {
  const auto report = [&](fisherform_status status, const char* message) {
    if (error != nullptr) std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
  };
  try {
    work();
    return report(FISHERFORM_OK, "");
  } catch (const std::invalid_argument& failure) {
    return report(FISHERFORM_INVALID_ARGUMENT, failure.what());
  } catch (const SingularFisherError& failure) {
    return report(FISHERFORM_SINGULAR, failure.what());
  } catch (const ConvergenceError& failure) {
    return report(FISHERFORM_NOT_CONVERGED, failure.what());
  } catch (const Unresolved& failure) {
    return report(FISHERFORM_UNRESOLVED, failure.what());
  } catch (const CallbackFailed& failure) {
    return report(FISHERFORM_CALLBACK_FAILED, failure.what());
  } catch (const std::bad_alloc& failure) {
    return report(FISHERFORM_OUT_OF_MEMORY, failure.what());
  } catch (const std::exception& failure) {
    return report(FISHERFORM_INTERNAL_ERROR, failure.what());
  } catch (...) {
    return report(FISHERFORM_INTERNAL_ERROR, "unknown exception");
  }
}

template <class T>
T* present(const char* name, T* pointer) {
  if (pointer == nullptr) reject(name, " is a null pointer");
  return pointer;
}

/// Small enough that sums of products of two cannot overflow. A negative int arrives as a huge size.
Index dimension(const char* name, size_t value) {
  constexpr size_t largest = size_t{1} << (4 * sizeof(size_t) - 2);
  if (value < 1 || value > largest) reject(name, " must be between 1 and ", largest, ", not ", value);
  return static_cast<Index>(value);
}

/// The length is checked before any entry is read.
template <class T>
auto view(const char* name, T* data, size_t length, Index expected, const char* one_for_each) {
  detail::require_length(name, static_cast<Index>(length), expected, one_for_each);
  using Viewed = std::conditional_t<std::is_const_v<T>, const Vector<double>, Vector<double>>;
  return Eigen::Map<Viewed>(present(name, data), expected);
}

template <class Make>
fisherform_status new_activation(fisherform_activation** out, fisherform_error* error, const Make& make) {
  return guarded(error, [&] {
    *present("out", out) = nullptr;
    *out = new fisherform_activation{make()};
  });
}

fisherform_fisher* new_fisher(const fisherform_inputs* inputs, const ActivationFunction& activation,
                              size_t hidden_units, size_t outputs, unsigned flags, const double* theta,
                              size_t theta_length, const unsigned char* is_free) {
  if (flags > (FISHERFORM_BIAS | FISHERFORM_OUTPUT_BIAS | FISHERFORM_TANH))
    reject("flags has unknown bits: ", flags);
  const Shape shape{dimension("hidden_units", hidden_units), present("inputs", inputs)->inputs.size(),
                    dimension("outputs", outputs), (flags & FISHERFORM_BIAS) != 0,
                    (flags & FISHERFORM_OUTPUT_BIAS) != 0};
  const Network network(shape, view("theta", theta, theta_length, shape.parameters(), "parameter"),
                        activation);
  Mask mask = is_free != nullptr ? Mask(is_free, is_free + theta_length) : Mask();
  return new fisherform_fisher{Fisher(network, inputs->inputs, std::move(mask)), shape.parameters()};
}

}  // namespace

const char* fisherform_version(void) { return FISHERFORM_VERSION; }

fisherform_status fisherform_gaussian(size_t n, const double* cov, size_t cov_length, const double* mean,
                                      size_t mean_length, fisherform_inputs** out, fisherform_error* error) {
  return guarded(error, [&] {
    *present("out", out) = nullptr;
    const Index size = dimension("n", n);
    const bool diagonal = cov_length == n;
    const auto entries = view("cov", cov, cov_length, diagonal ? size : size * size, "pair of inputs");
    Vector<double> centre;
    if (mean != nullptr || mean_length != 0) centre = view("mean", mean, mean_length, size, "input");
    const Gaussian gaussian = diagonal ? Gaussian::diagonal(entries, centre)
                                       : Gaussian(Eigen::Map<const Matrix<double>>(cov, size, size), centre);
    *out = new fisherform_inputs{gaussian, gaussian};
  });
}

fisherform_status fisherform_mixture(const double* weights, fisherform_inputs* const* components,
                                     size_t count, fisherform_inputs** out, fisherform_error* error) {
  return guarded(error, [&] {
    *present("out", out) = nullptr;
    const auto shares = view("weights", weights, count, dimension("count", count), "component");
    std::vector<Gaussian> gaussians;
    for (size_t c = 0; c < count; ++c) {
      const auto& gaussian = present("a component", present("components", components)[c])->gaussian;
      if (!gaussian) reject("component ", c, " is a mixture, but must be a Gaussian");
      gaussians.push_back(*gaussian);
    }
    *out = new fisherform_inputs{Inputs::mixture(shares, gaussians), std::nullopt};
  });
}

void fisherform_inputs_destroy(fisherform_inputs* inputs) { delete inputs; }

fisherform_status fisherform_activation_named(const char* name, fisherform_activation** out,
                                              fisherform_error* error) {
  return new_activation(out, error, [&] { return ActivationFunction::named(present("name", name)); });
}

fisherform_status fisherform_activation_leaky_relu(double slope, fisherform_activation** out,
                                                   fisherform_error* error) {
  return new_activation(out, error, [&] { return ActivationFunction::leaky_relu(slope); });
}

fisherform_status fisherform_activation_polynomial(const double* coefficients, size_t length,
                                                   fisherform_activation** out, fisherform_error* error) {
  return new_activation(out, error, [&] {
    const Index count = dimension("length", length);
    return ActivationFunction::polynomial({present("coefficients", coefficients), coefficients + count});
  });
}

fisherform_status fisherform_activation_custom(fisherform_evaluate evaluate, fisherform_report report,
                                               void* context, fisherform_activation** out,
                                               fisherform_error* error) {
  return new_activation(out, error, [&] {
    present("evaluate", evaluate);
    return ActivationFunction::custom(
        [=](const double* z, double* values, Index count) {
          if (const int code = evaluate(z, values, static_cast<size_t>(count), context); code != 0)
            throw CallbackFailed(detail::text("the custom activation failed, and returned ", code));
        },
        [=](double truncation_error) {
          if (report != nullptr) report(truncation_error, context);
        });
  });
}

void fisherform_activation_destroy(fisherform_activation* activation) { delete activation; }

fisherform_status fisherform_create(const fisherform_inputs* inputs, size_t hidden_units, size_t outputs,
                                    unsigned flags, const double* theta, size_t theta_length,
                                    const unsigned char* is_free, fisherform_fisher** out,
                                    fisherform_error* error) {
  return guarded(error, [&] {
    *present("out", out) = nullptr;
    const Activation activation = (flags & FISHERFORM_TANH) != 0 ? Activation::tanh : Activation::erf;
    *out = new_fisher(inputs, activation, hidden_units, outputs, flags, theta, theta_length, is_free);
  });
}

fisherform_status fisherform_create_with_activation(const fisherform_inputs* inputs,
                                                    const fisherform_activation* activation,
                                                    size_t hidden_units, size_t outputs, unsigned flags,
                                                    const double* theta, size_t theta_length,
                                                    const unsigned char* is_free, fisherform_fisher** out,
                                                    fisherform_error* error) {
  return guarded(error, [&] {
    *present("out", out) = nullptr;
    if ((flags & FISHERFORM_TANH) != 0)
      reject("flags has FISHERFORM_TANH, but an activation is given too: drop the flag");
    *out = new_fisher(inputs, present("activation", activation)->function, hidden_units, outputs, flags,
                      theta, theta_length, is_free);
  });
}

void fisherform_destroy(fisherform_fisher* fisher) { delete fisher; }

size_t fisherform_size(const fisherform_fisher* fisher) {
  return fisher != nullptr ? static_cast<size_t>(fisher->fisher.size()) : 0;
}

fisherform_status fisherform_update(fisherform_fisher* fisher, const double* theta, size_t theta_length,
                                    fisherform_error* error) {
  return guarded(error, [&] {
    const Index parameters = present("fisher", fisher)->parameters;
    fisher->fisher.update(view("theta", theta, theta_length, parameters, "parameter"));
  });
}

fisherform_status fisherform_dense(fisherform_fisher* fisher, double* out, size_t out_length,
                                   fisherform_error* error) {
  return guarded(error, [&] {
    const Index size = present("fisher", fisher)->fisher.size();
    auto entries = view("out", out, out_length, size * size, "pair of free parameters");
    fisher->fisher.dense(Eigen::Map<Matrix<double>>(entries.data(), size, size));
  });
}

fisherform_status fisherform_product(fisherform_fisher* fisher, const double* v, double* out, size_t length,
                                     fisherform_error* error) {
  return guarded(error, [&] {
    const Index size = present("fisher", fisher)->fisher.size();
    fisher->fisher.apply(view("v", v, length, size, "free parameter"),
                         view("out", out, length, size, "free parameter"));
  });
}

fisherform_status fisherform_solve(fisherform_fisher* fisher, const double* g, double* x, size_t length,
                                   double damping, double rtol, fisherform_error* error) {
  return guarded(error, [&] {
    const Index size = present("fisher", fisher)->fisher.size();
    const auto source = view("g", g, length, size, "free parameter");
    auto target = view("x", x, length, size, "free parameter");
    try {
      const Solution solution = fisher->fisher.solve(source, {damping, rtol});
      target = solution.x;
      if (!solution.resolved) throw Unresolved();
    } catch (const ConvergenceError& failure) {
      target = failure.best;
      throw;
    }
  });
}

fisherform_status fisherform_logdet(fisherform_fisher* fisher, double damping, double* out,
                                    fisherform_error* error) {
  return guarded(error, [&] {
    present("out", out);
    const auto [value, resolved] = present("fisher", fisher)->fisher.logdet(damping);
    *out = value;
    if (!resolved) throw Unresolved();
  });
}
