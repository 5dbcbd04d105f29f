// 1/(1 + exp(−z))
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(sigmoid)
#else
template <>
struct Definition<Activation::sigmoid> {
  static ActivationData describe() {
    ActivationData data = like_tanh({4, {0, 0.5, 0}}, 5e-12);
    data.constant = data.at_zero = 0.5;
    data.reflection = {-1, 1, 0};
    return data;
  }

  template <class T>
  static FISHERFORM_INLINE Response<Pack<T> > respond(const ActivationData&, const Pack<T>& h) {
    return logistic<T>(h);
  }
};
#endif
