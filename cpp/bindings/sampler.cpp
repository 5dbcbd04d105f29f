// The Bayesian sampler, which the library for simulators does not need.
#include <fisherform/bayes/sampler.ipp>
