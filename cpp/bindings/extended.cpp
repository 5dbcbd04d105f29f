#include <fisherform/extended.hpp>

namespace fisherform::bindings {
const ExtendedPrecision& extended_table() { return extended_precision(); }
}  // namespace fisherform::bindings
