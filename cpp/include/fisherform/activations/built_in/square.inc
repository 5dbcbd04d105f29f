// z²
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(square)
#else
template <>
struct Definition<Activation::square> : Polynomial {
  static ActivationData describe() { return Polynomial::describe({0, 0, 1}); }
};
#endif
