// Prints the seconds that an update and a dense fill take at k = 6, n = 2.
#include <chrono>
#include <cstdio>
#include <fisherform/fisherform.hpp>

int main() {
  namespace ff = fisherform;
  constexpr int calls = 100000;
  Eigen::VectorXd theta = Eigen::VectorXd::Random(18);
  ff::Fisher fisher(ff::Network({6, 2}, theta), ff::Gaussian(Eigen::Matrix2d{{0.8, 0.3}, {0.3, 0.6}}));
  Eigen::MatrixXd F(18, 18);
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) {
    fisher.update(theta);
    fisher.dense(F);
    theta[0] += 1e-9 * F(0, 0);
  }
  std::printf("%g\n",
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls);
}
