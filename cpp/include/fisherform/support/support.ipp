#pragma once

#include "linear_algebra.ipp"
#include "memory.ipp"
#include "orthonormal.ipp"
#include "parallel.ipp"
