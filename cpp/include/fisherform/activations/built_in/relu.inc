// max(z, 0)
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(relu)
#else
template <>
struct Definition<Activation::relu> : TwoLines {
  static ActivationData describe() { return TwoLines::describe(0); }
};
#endif
