// A user's own extension, for tests/test_embedding.py. It exports all that it instantiates.
#include <fisherform/fisherform.hpp>

/// Fills F of a tanh network with white inputs, and overwrites g by the solution with a damping of one.
extern "C" void fill_and_solve(int units, int inputs, const double* theta, double* F, double* g) {
  namespace ff = fisherform;
  const ff::Shape shape{units, inputs};
  const ff::Index size = shape.parameters();
  const ff::Network network(shape, Eigen::Map<const Eigen::VectorXd>(theta, size), ff::Activation::tanh);
  ff::Fisher fisher(network, ff::Gaussian::diagonal(Eigen::VectorXd::Ones(inputs)));
  fisher.dense(Eigen::Map<Eigen::MatrixXd>(F, size, size));
  Eigen::Map<Eigen::VectorXd> target(g, size);
  target = fisher.solve(target, {1.0}).x;
}
