// |z|
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(abs)
#else
template <>
struct Definition<Activation::abs> : TwoLines {
  static ActivationData describe() { return TwoLines::describe(-1); }
};
#endif
