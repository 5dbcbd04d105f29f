// 1/(1 + exp(−z))
#ifdef FISHERFORM_NAME
FISHERFORM_NAME(sigmoid)
#else
template <>
struct Definition<Activation::sigmoid> {
  static ActivationData describe() {
    ActivationData data;
    data.constant = data.at_zero = 0.5;
    for_each_tanh_node(
        [&](double scale, double weight) { data.nodes.push_back({4 * scale, {0, weight / 2, 0}}); });
    data.expansion_error = 5e-12;
    data.reflection = {-1, 1, 0};
    data.strip = pi<double>();
    return data;
  }

  template <class T>
  static FISHERFORM_INLINE Response<Pack<T> > respond(const ActivationData&, const Pack<T>& h) {
    return logistic<T>(h);
  }
};
#endif
