// The solvers in extended precision. What they call is built in extended_operator.cpp.
#include <fisherform/solvers/rung.ipp>

namespace fisherform::bindings {
const ExtendedPrecision& extended_table() { return extended_precision(); }
}  // namespace fisherform::bindings
