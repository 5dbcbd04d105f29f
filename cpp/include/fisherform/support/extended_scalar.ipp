// The arithmetic of Extended, and the only use of Boost. Boost's double-double is avoided: FMA
// contraction silently cuts it to double accuracy.
#pragma once

#include <boost/multiprecision/cpp_bin_float.hpp>
#include <cstring>

#include "extended_functions.ipp"
#include "extended_scalar.hpp"

namespace fisherform::detail {

template <int Digits>
struct Extended<Digits>::Backend {
  using Float = boost::multiprecision::cpp_bin_float<bits, boost::multiprecision::digit_base_2>;
  static constexpr std::size_t limb_size = sizeof(*std::declval<Float&>().bits().limbs());
  static constexpr std::size_t limbs = (bits + 8 * limb_size - 1) / (8 * limb_size);
  static_assert(limbs * limb_size <= sizeof(mantissa_) && max_exponent <= Float::max_exponent);

  static Float unpack(const Extended& x) {
    Float value;
    value.bits().resize(limbs, limbs);
    std::memcpy(value.bits().limbs(), x.mantissa_, limbs * limb_size);
    value.bits().normalize();
    value.exponent() = x.exponent_ ^ Float::exponent_zero;
    value.sign() = x.negative_;
    return value;
  }

  static Extended pack(const Float& value) {
    Extended x;
    // Zero, infinity and NaN have no mantissa. Any other fills every limb.
    if (value.exponent() <= Float::max_exponent)
      std::memcpy(x.mantissa_, value.bits().limbs(), limbs * limb_size);
    x.exponent_ = value.exponent() ^ Float::exponent_zero;
    x.negative_ = value.sign();
    return x;
  }

  /// What `operation(result, operands...)` leaves in its first argument.
  template <class Operation, class... Operands>
  static Extended apply(const Operation& operation, const Operands&... operands) {
    Float result;
    operation(result, unpack(operands)...);
    return pack(result);
  }
};

template <int Digits>
Extended<Digits> Extended<Digits>::from_integer(std::uint64_t value) {
  return Backend::apply([&](auto& result) { result = value; });
}

template <int Digits>
Extended<Digits> Extended<Digits>::from_integer(std::int64_t value) {
  const auto wrapped = static_cast<std::uint64_t>(value);
  return from_integer(value < 0 ? 0 - wrapped : wrapped).with_sign(value < 0);
}

template <int Digits>
Extended<Digits> Extended<Digits>::from_double(double value) {
  using Float = typename Backend::Float;
  Extended x;
  if (std::isfinite(value)) {
    int doublings = 0;
    const double whole = std::frexp(std::abs(value), &doublings) * 0x1p53;
    x = from_integer(static_cast<std::uint64_t>(whole)).scaled(doublings - 53);
  } else {
    x.exponent_ = (std::isnan(value) ? Float::exponent_nan : Float::exponent_infinity) ^ Float::exponent_zero;
  }
  return x.with_sign(std::signbit(value));
}

template <int Digits>
Extended<Digits>::operator double() const {
  double value = 0;
  eval_convert_to(&value, Backend::unpack(*this));
  return value;
}

template <int Digits>
Extended<Digits> Extended<Digits>::plus(const Extended& other) const {
  return Backend::apply([](auto& sum, const auto& a, const auto& b) { eval_add(sum, a, b); }, *this, other);
}

template <int Digits>
Extended<Digits> Extended<Digits>::minus(const Extended& other) const {
  return plus(-other);
}

template <int Digits>
Extended<Digits> Extended<Digits>::times(const Extended& other) const {
  return Backend::apply([](auto& product, const auto& a, const auto& b) { eval_multiply(product, a, b); },
                        *this, other);
}

template <int Digits>
Extended<Digits> Extended<Digits>::over(const Extended& other) const {
  return Backend::apply([](auto& ratio, const auto& a, const auto& b) { eval_divide(ratio, a, b); }, *this,
                        other);
}

template <int Digits>
Extended<Digits> Extended<Digits>::square_root() const {
  return Backend::apply([](auto& root, const auto& x) { eval_sqrt(root, x); }, *this);
}

template <int Digits>
Extended<Digits> Extended<Digits>::scaled(int doublings) const {
  return Backend::apply([&](auto& result, const auto& x) { eval_ldexp(result, x, doublings); }, *this);
}

template <int Digits>
Extended<Digits> Extended<Digits>::fraction(int* doublings) const {
  return Backend::apply([&](auto& result, const auto& x) { eval_frexp(result, x, doublings); }, *this);
}

template <int Digits>
int Extended<Digits>::compare(const Extended& other) const {
  if (category() == FP_NAN || other.category() == FP_NAN) return 2;
  const int order = Backend::unpack(*this).compare(Backend::unpack(other));
  return (order > 0) - (order < 0);
}

template <int Digits>
int Extended<Digits>::category() const {
  return eval_fpclassify(Backend::unpack(*this));
}

}  // namespace fisherform::detail
