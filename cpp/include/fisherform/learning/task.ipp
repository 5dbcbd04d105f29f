#pragma once

#include "../model/checks.hpp"
#include "objective.hpp"

namespace fisherform {
inline namespace FISHERFORM_SIMD {

FISHERFORM_DEFINE void detail::TaskData::require_student(const Shape& shape) const {
  require_inputs(shape, inputs);
  if (shape.outputs != outputs()) {
    reject("shapes do not match: the network has ", shape.outputs, " outputs, but ",
           teacher ? "the teacher" : "y", " has ", outputs());
  }
}

FISHERFORM_DEFINE Task::Task(detail::TaskData data)
    : data_(std::make_shared<const detail::TaskData>(std::move(data))) {}

FISHERFORM_DEFINE double Task::loss(const Network& network) const {
  const auto student = detail::weights_of(network);
  return detail::Objective(data_, student).loss(student).value;
}

FISHERFORM_DEFINE Vector<double> Task::gradient(const Network& network) const {
  const auto student = detail::weights_of(network);
  return detail::Objective(data_, student).gradient(student);
}

FISHERFORM_DEFINE Matrix<double> Task::hessian(const Network& network) const {
  const auto student = detail::weights_of(network);
  return detail::Objective(data_, student).hessian(student);
}

FISHERFORM_DEFINE TeacherStudent::TeacherStudent(const Network& teacher, const Inputs& inputs,
                                                 double noise_variance)
    : Task({inputs, detail::weights_of(teacher), {}, noise_variance}) {
  detail::require_non_negative("noise_variance", noise_variance);
  detail::require_inputs(teacher.shape(), inputs);
  if (detail::samples_of(inputs) != nullptr)
    detail::reject("a teacher needs Gaussian inputs; for samples use Dataset");
}

FISHERFORM_DEFINE Dataset::Dataset(const MatrixView& X, const MatrixView& y)
    : Task({Inputs::samples(X), std::nullopt, y, 0}) {
  if (y.rows() != X.rows())
    detail::reject("X and y do not match: X has ", X.rows(), " rows (samples), but y has ", y.rows());
  if (y.cols() == 0) detail::reject("y has no columns: it needs one for each output");
  detail::require_finite("y", y, detail::largest_weight);
}

}  // namespace FISHERFORM_SIMD
}  // namespace fisherform
