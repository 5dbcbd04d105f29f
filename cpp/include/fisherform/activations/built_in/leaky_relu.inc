// z for z > 0, and otherwise z/100, as in PyTorch.
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(leaky_relu)
#else
template <>
struct Definition<Activation::leaky_relu> : TwoLines {
  static ActivationData describe() { return TwoLines::describe(0.01); }
};
#endif
