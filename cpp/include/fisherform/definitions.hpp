// Every definition, for header-only use. The files of cpp/src build the same ones once.
#pragma once

#include "fisher/fisher.ipp"
#include "kernels.ipp"
#include "learning/learning.ipp"
#include "model/model.ipp"
#include "moments/custom_series.ipp"
#include "moments/lemma.ipp"
#include "operator/degeneracy.ipp"
#include "operator/operator.ipp"
#include "operator/scalings.ipp"
#include "solvers/choice.ipp"
#include "solvers/direct.ipp"
#include "solvers/iterative.ipp"
#include "solvers/lanczos.ipp"
#include "solvers/spectrum.ipp"
#include "solvers/split.ipp"
#include "support/support.ipp"
