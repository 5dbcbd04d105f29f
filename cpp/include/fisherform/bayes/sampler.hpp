// Sequential Monte Carlo from the prior to prior·exp(−nH), for rising n. The mean weight of each step
// gives F₀(n) = −log ∫ exp(−nH)·prior. Replicates share their temperatures and lend each other
// step directions, but no particles. Each is one task with its own random streams, so results do not
// depend on the thread count.
#pragma once

#include "chain.hpp"
#include "gram_design.hpp"
#include "point_design.hpp"
#include "series_design.hpp"

namespace fisherform::detail {

/// What each replicate says about one sample size.
struct Reading {
  Vector<double> free_energy, energy;  // F₀(n), and the posterior mean of nH
};

class Sampler {
 public:
  /// With no `particles`, it takes as many as give about `seconds` of work on one core up to `last`.
  Sampler(BayesModel model, Index replicates, std::optional<Index> particles, double seconds, double last,
          std::uint64_t seed)
      : model_(std::move(model)), seed_(seed), temperature_{model_.prior.jeffreys ? 0.0 : 1.0, 0} {
    model_.task->require_student(model_.shape());
    require_positive("noise_variance", model_.noise_variance);
    choose_designs();
    add_chains(1);
    measure_signal();
    const Index count = particles.value_or(particles_for(seconds / static_cast<double>(replicates), last));
    const auto rows = static_cast<double>(model_.basis_size() + model_.shape().outputs + 8);
    require_memory("the particles", replicates, count,
                   24 * rows * (rows + 2 * static_cast<double>(model_.width())),
                   "use fewer particles or replicates");
    populations_.resize(replicates);
    free_energy_.setZero(replicates);
    log_weights_.resize(replicates, count);
    for_each_replicate([&](Index r, Chain& chain) {
      Random random = stream(r, Purpose::moving);
      for (Index i = 0; i < count; ++i) populations_[r].push_back(chain.draw(random));
    });
  }
  Sampler(const Sampler&) = delete;  // the chains refer to model_
  Sampler& operator=(const Sampler&) = delete;
  ~Sampler() = default;

  double sample_size() const { return temperature_.n; }
  /// Whether the particles have reached the prior, which for Jeffreys' takes some steps.
  bool started() const { return temperature_.volume_power == 1; }
  /// The power of the network's and the teacher's terms, over σ². n × signal is free of units.
  double signal() const { return signal_; }
  const Vector<double>& free_energy() const { return free_energy_; }
  /// The share of particles whose hidden weights moved in the last step.
  double moved() const { return moved_; }

  /// The largest n at which rounding leaves nH accurate. It falls if H stays away from zero.
  double limit() const {
    if (blurred_ > 0.05) return temperature_.n;
    const double reach = chains_[0].design().reach() / signal_;
    constexpr double far_outside = 1e3;  // −log likelihood is then nH, rounded by ε·√(signal·H)
    const double energy = least_energy_ - static_cast<double>(model_.shape().parameters()) *
                                              std::log(2 + temperature_.n * signal_);
    return energy < far_outside ? reach
                                : std::min(reach, 1e13 / std::sqrt(signal_ * energy / temperature_.n));
  }

  /// Picks the next temperature, with n at most `last`, such that about 60% of the sample survives.
  double plan(double last) {
    while (true) {
      next_ = temperature_;
      if (!started()) {
        next_.volume_power = std::min(1.0, temperature_.volume_power + stride_ / 4);
      } else {
        next_.n =
            std::min(last, temperature_.n + std::expm1(stride_) * std::max(temperature_.n, 0.1 / signal_));
      }
      weigh(next_, nullptr);
      double surviving = 0;
      for (const auto& row : log_weights_.rowwise()) {
        const Eigen::ArrayXd weights = (row.array() - row.maxCoeff()).exp();
        surviving += square(weights.mean()) / weights.square().mean();
      }
      surviving /= static_cast<double>(log_weights_.rows());
      if (!(surviving > 0)) reject("the Kullback distance overflows: rescale the task or the prior");
      const bool acceptable = surviving > 0.5 || stride_ <= least_stride;
      const double scale = std::sqrt(std::log(0.65) / std::min(std::log(surviving), -1e-3));
      stride_ = std::clamp(stride_ * std::min(scale, 1.5), least_stride, 3.0);
      if (acceptable) return next_.n;
    }
  }

  /// Reweights the particles to an n between the current one and the planned one.
  Reading read(double n) {
    const Matrix<double> planned = log_weights_;
    Matrix<double> energies(planned.rows(), planned.cols());
    weigh({1, n}, &energies);
    Reading reading{free_energy_, Vector<double>(planned.rows())};
    for (Index r = 0; r < planned.rows(); ++r) {
      Eigen::ArrayXd weights;
      reading.free_energy[r] -= normalise(r, weights);
      reading.energy[r] = weights.matrix().dot(energies.row(r));
    }
    log_weights_ = planned;
    return reading;
  }

  /// Resamples to the planned temperature, and moves every particle.
  void advance() {
    ++stage_;
    const double finest = 0.3 / std::sqrt(1 + next_.n * signal_);
    Matrix<double> tallies = Matrix<double>::Zero(log_weights_.rows(), 3);
    std::vector<std::vector<Hidden>> guides(populations_.size());
    for_each_replicate([&](Index r, Chain& chain) {
      Random random = stream(r, Purpose::resampling);
      const double log_mean = resample(r, random);
      if (started()) free_energy_[r] -= log_mean;
      for (Particle& particle : populations_[r]) {
        particle.log_likelihood = chain.log_likelihood(particle, next_.n);
        chain.standardise(particle);
        guides[r].push_back(particle.b);
      }
    });
    for_each_replicate([&](Index r, Chain& chain) {
      Random random = stream(r, Purpose::moving);
      for (Particle& particle : populations_[r]) {
        check_interrupt();
        const Index other = (r + 1 + random.below(tallies.rows() - 1)) % tallies.rows();
        tallies(r, 0) += chain.sweep(particle, guides[other], next_, finest, random) ? 1 : 0;
        tallies(r, 1) += particle.volume.error > worst_volume_error / 100 ? 1 : 0;
        tallies(r, 2) -= particle.log_likelihood;
      }
    });
    temperature_ = next_;
    tallies /= static_cast<double>(log_weights_.cols());
    moved_ = tallies.col(0).mean();
    blurred_ = started() ? tallies.col(1).mean() : 0;
    least_energy_ = tallies.col(2).minCoeff();
  }

  /// H at a posterior draw from each particle: replicates × particles.
  Matrix<double> distances() {
    Matrix<double> result(log_weights_.rows(), log_weights_.cols());
    for_each_completed(
        true, [&](Index r, Index i, const Weights<double>&, double distance) { result(r, i) = distance; });
    return result;
  }

  /// theta for each particle, replicate by replicate. Output weights that were integrated out are drawn,
  /// or else set to their conditional mean.
  Matrix<double> parameters(bool drawn) {
    Matrix<double> result(log_weights_.size(), model_.shape().parameters());
    for_each_completed(drawn, [&](Index r, Index i, const Weights<double>& weights, double) {
      weights.layout.gather(weights.augmented, result.row(r * log_weights_.cols() + i).transpose());
    });
    return result;
  }

 private:
  static constexpr double least_stride = 1e-2;

  void choose_designs() {
    constexpr Index most_parameters = 400;
    if (model_.shape().parameters() > most_parameters) {
      reject("the model has ", model_.shape().parameters(), " parameters, but the sampler takes at most ",
             most_parameters, ": use fewer hidden units");
    }
    if (const Matrix<double>* X = samples_of(model_.task->inputs)) {
      points_ = std::make_shared<const Points>(
          *X, Vector<double>::Constant(X->rows(), 1 / static_cast<double>(X->rows())));
    } else {
      points_ = quadrature(model_, model_.task->inputs);
    }
    if (model_.prior.jeffreys) fisher_points_ = quadrature(model_, model_.fisher_inputs);
  }

  void add_chains(int threads) {
    while (static_cast<int>(chains_.size()) < threads) {
      std::unique_ptr<Design> design;
      if (SeriesDesign::suits(model_)) {
        design = std::make_unique<SeriesDesign>(model_);
      } else if (points_) {
        design = std::make_unique<PointDesign>(model_, points_);
      } else {
        design = std::make_unique<GramDesign>(model_);
      }
      std::unique_ptr<Volume> volume;
      if (fisher_points_) {
        volume = std::make_unique<PointVolume>(model_, fisher_points_);
      } else if (model_.prior.jeffreys) {
        volume = std::make_unique<GramVolume>(model_);
      }
      chains_.emplace_back(model_, std::move(design), std::move(volume));
    }
  }

  void measure_signal() {
    constexpr int draws = 32;
    Random random(0, 0);
    const Index basis = model_.basis_size();
    const Vector<double> sizes = model_.centre.second().colwise().norm().array() + model_.prior.output_scale;
    for (int draw = 0; draw < draws; ++draw) {
      const Vector<double> lengths = chains_[0].draw(random).system.rowwise().norm();
      signal_ += lengths.head(basis).cwiseProduct(sizes).squaredNorm() +
                 lengths.tail(lengths.size() - basis).squaredNorm();
    }
    signal_ /= draws * model_.noise_variance;
    if (signal_ == 0) reject("every student computes the same function, because the inputs are always zero");
    if (!(signal_ > 1e-80 && signal_ < 1e80))
      reject("noise_variance is out of all proportion to the outputs: rescale the task");
  }

  /// The sampled weights that the posterior pins down. The variance of each step grows with them.
  double pinned_weights() const {
    if (!model_.prior.gaussian_outputs()) return static_cast<double>(model_.shape().parameters());
    const auto units = static_cast<Index>(model_.task->teacher ? model_.live_teacher_units().size() : 1);
    return static_cast<double>(std::min(units, model_.shape().units) * model_.width());
  }

  Index particles_for(double seconds, double last) const {
    const double folds = std::log(2 + std::min(last * signal_, chains_[0].design().reach()));
    const double stages = 8 + folds * std::sqrt(0.15 + 0.45 * pinned_weights());
    const double affordable = 1e9 * seconds / (stages * chains_[0].sweep_nanoseconds());
    // A slope over the whole path needs fewer particles than one value does.
    const double enough = std::isfinite(last) ? 1024 : std::min(1024.0, 320 * (1 + pinned_weights()));
    return static_cast<Index>(std::clamp(affordable, 48.0, enough));
  }

  enum class Purpose : std::uint8_t { resampling, moving, completing };
  Random stream(Index replicate, Purpose purpose) const {
    return {seed_, (3 * stage_ + static_cast<std::uint64_t>(purpose)) << 32U |
                       static_cast<std::uint64_t>(replicate)};
  }

  template <class Body>
  void for_each_replicate(const Body& body) {
    const int threads = std::min(threads_for(1e9), static_cast<int>(populations_.size()));
    add_chains(threads);
    parallel_for(static_cast<Index>(populations_.size()), threads,
                 [&](Index r, int thread) { body(r, chains_[thread]); });
  }

  template <class Visit>
  void for_each_completed(bool drawn, const Visit& visit) {
    for_each_replicate([&](Index r, Chain& chain) {
      Random random = stream(r, Purpose::completing);
      Matrix<double> a;
      for (Index i = 0; i < log_weights_.cols(); ++i) {
        const Particle& particle = populations_[r][i];
        const double distance = chain.complete(particle, temperature_.n, drawn ? &random : nullptr, a);
        visit(r, i, chain.weights(particle.b, a), distance);
      }
    });
  }

  void weigh(const Temperature& to, Matrix<double>* energies) {
    for_each_replicate([&](Index r, Chain& chain) {
      for (Index i = 0; i < log_weights_.cols(); ++i) {
        const Particle& particle = populations_[r][i];
        log_weights_(r, i) = (chain.log_likelihood(particle, to.n) - particle.log_likelihood) +
                             (to.volume_power - temperature_.volume_power) * particle.volume.value;
        if (energies != nullptr) (*energies)(r, i) = chain.mean_energy(particle, to.n);
      }
    });
  }

  /// Sets weights that sum to one, and returns the log of the mean weight.
  double normalise(Index replicate, Eigen::ArrayXd& weights) const {
    const double largest = log_weights_.row(replicate).maxCoeff();
    weights = (log_weights_.row(replicate).array() - largest).exp();
    const double mean = weights.mean();
    weights /= weights.sum();
    return largest + std::log(mean);
  }

  /// Systematic resampling. Returns the log of the mean weight.
  double resample(Index replicate, Random& random) {
    Eigen::ArrayXd weights;
    const double log_mean = normalise(replicate, weights), offset = random.uniform();
    std::vector<Particle> survivors;
    survivors.reserve(weights.size());
    double reached = weights[0];
    for (Index i = 0, parent = 0; i < weights.size(); ++i) {
      const double target = (static_cast<double>(i) + offset) / static_cast<double>(weights.size());
      while (reached < target && parent + 1 < weights.size()) reached += weights[++parent];
      survivors.push_back(populations_[replicate][parent]);
    }
    populations_[replicate].swap(survivors);
    return log_mean;
  }

  BayesModel model_;
  std::uint64_t seed_, stage_ = 0;
  std::shared_ptr<const Points> points_, fisher_points_;
  std::vector<Chain> chains_;
  std::vector<std::vector<Particle>> populations_;
  Temperature temperature_, next_{0, 0};
  Matrix<double> log_weights_;  // towards next_
  Vector<double> free_energy_;
  double stride_ = 0.5;  // in log n
  double signal_ = 0, moved_ = 1, least_energy_ = 0;
  double blurred_ = 0;  // the share of particles whose det I is barely resolved
};

}  // namespace fisherform::detail
