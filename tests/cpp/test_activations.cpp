// Every kind of activation through the C++ interface. test_c_models.c checks each against its definition.
#include <cmath>
#include <fisherform/fisherform.hpp>

#include "check.h"

namespace {

namespace ff = fisherform;
using Eigen::MatrixXd, Eigen::VectorXd;
using Function = ff::ActivationFunction;

const Eigen::Matrix2d J{{0.8, -0.3}, {0.2, 0.6}};
const Eigen::Vector2d w{1.0, -0.7};
const ff::Gaussian inputs(Eigen::Matrix2d{{0.8, 0.3}, {0.3, 0.6}});

MatrixXd dense(const Function& function) { return ff::Fisher(ff::Network(J, w, function), inputs).dense(); }

Function custom(double (*phi)(double)) {
  return Function::custom([phi](const double* z, double* values, ff::Index count) {
    for (ff::Index at = 0; at < count; ++at) values[at] = phi(z[at]);
  });
}

/// Each pair is one function, reached by two different formulas.
void test_the_kinds_agree() {
  CHECK(dense(Function::leaky_relu(0)).isApprox(dense(ff::Activation::relu), 1e-14));
  CHECK(dense(Function::leaky_relu(-1)).isApprox(dense(ff::Activation::abs), 1e-14));
  CHECK(dense(Function::leaky_relu(1)).isApprox(dense(Function::polynomial({0, 1})), 1e-14));
  CHECK(dense(custom([](double z) { return z * z; })).isApprox(dense(ff::Activation::square), 1e-10));
  CHECK(dense(custom([](double z) { return std::tanh(z); })).isApprox(dense(Function::named("TANH")), 1e-8));
  CHECK(dense(custom([](double z) {
          return 1 - z * z * z;
        })).isApprox(dense(Function::polynomial({1, 0, 0, -1}))));
}

void test_the_pseudo_determinant() {
  ff::Fisher fisher(ff::Network(J, w, Function::leaky_relu(0.2)), inputs);
  const VectorXd values = fisher.eigenvalues().value;
  CHECK(values[1] == 0 && values[2] > 0);  // one scaling direction for each unit
  CHECK(std::isinf(fisher.logdet().value));
  CHECK(std::abs(fisher.pseudo_logdet().value - std::log(values.tail(4).prod())) < 1e-10);

  const VectorXd x = fisher.solve(fisher * VectorXd::Ones(6)).x;
  CHECK((fisher * x).isApprox(fisher * VectorXd::Ones(6), 1e-9));
  for (const ff::Index unit : {0, 1})
    CHECK(std::abs(x.segment(2 * unit, 2).dot(J.row(unit)) - x[4 + unit] * w[unit]) < 1e-9);
}

}  // namespace

int main() try {
  test_the_kinds_agree();
  test_the_pseudo_determinant();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
