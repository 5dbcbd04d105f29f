// z/(1 + exp(−z))
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(silu)
#else
template <>
struct Definition<Activation::silu> {
  static ActivationData describe() {
    ActivationData data = like_tanh({4, {0.5, 0, -0.5}}, 3e-11);
    data.slope = 0.5;
    data.reflection = {1, 0, -1};
    return data;
  }

  template <class T>
  static FISHERFORM_INLINE Response<Pack<T> > respond(const ActivationData&, const Pack<T>& h) {
    Response<Pack<T> > gate = logistic<T>(h);
    return {h * gate.value, gate.value + h * gate.slope, 2.0 * gate.slope + h * gate.curvature};
  }
};
#endif
