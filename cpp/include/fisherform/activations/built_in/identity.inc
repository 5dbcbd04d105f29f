// z, which makes the network a linear map of low rank.
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(identity)
#else
template <>
struct Definition<Activation::identity> : Polynomial {
  static ActivationData describe() { return Polynomial::describe({0, 1}); }
};
#endif
