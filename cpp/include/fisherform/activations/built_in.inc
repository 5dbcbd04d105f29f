// The built-in activations. This list is read twice: for the names, with FISHERFORM_NAME defined, and
// for the definitions. Its order gives the values of enum Activation, which are promised: add at the end.
// clang-format off
#include "built_in/erf.inc"
#include "built_in/tanh.inc"
#include "built_in/relu.inc"
#include "built_in/leaky_relu.inc"
#include "built_in/abs.inc"
#include "built_in/gelu.inc"
#include "built_in/sigmoid.inc"
#include "built_in/softplus.inc"
#include "built_in/identity.inc"
#include "built_in/square.inc"
#include "built_in/silu.inc"
