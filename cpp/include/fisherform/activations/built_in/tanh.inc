// tanh z
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(tanh)
#else
template <>
struct Definition<Activation::tanh> {
  static ActivationData describe() {
    ActivationData data = like_tanh({1, {0, 1, 0}}, 2e-11);
    data.reflection = {-1};
    return data;
  }

  template <class T>
  static FISHERFORM_INLINE Response<Pack<T> > respond(const ActivationData&, const Pack<T>& h) {
    using V = Pack<T>;
    const V value = hyperbolic_tangent(h);
    const V e = exponential(V(-2.0 * magnitude(h)));
    const V slope = 4.0 * e / square<V>(1.0 + e);  // 1 − tanh² would cancel in a saturated unit
    return {value, slope, -2.0 * value * slope};
  }
};
#endif
