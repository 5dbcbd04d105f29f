// Every definition, for header-only use. The files of cpp/src build the same ones once.
#pragma once

#include "kernels.ipp"
#include "model/model.ipp"
#include "operator/operator.ipp"
#include "support/support.ipp"
