/* Many networks in one call. fisherform.h includes this file.
 *
 * The handle gives the shape, activation, inputs, mask and digits, and is not changed. `thetas` holds a whole
 * theta for each of `count` networks, one after another, and the results follow each other likewise. A count
 * of 0 does nothing. Each network is treated as by the function for one. A failure names the first network
 * that it concerns, and leaves the results unspecified; but after FISHERFORM_UNRESOLVED all are written.
 */
#ifndef FISHERFORM_BATCH_H
#define FISHERFORM_BATCH_H

#include "fisherform.h"

#ifdef __cplusplus
extern "C" {
#endif

/* out is count × P × P. */
FISHERFORM_API fisherform_status fisherform_batch_dense(const fisherform_fisher* fisher, size_t count,
                                                        const double* thetas, size_t thetas_length,
                                                        double* out, size_t out_length,
                                                        fisherform_error* error);

/* g and x are count × P, and may be the same array. */
FISHERFORM_API fisherform_status fisherform_batch_solve(const fisherform_fisher* fisher, size_t count,
                                                        const double* thetas, size_t thetas_length,
                                                        const double* g, double* x, size_t length,
                                                        double damping, double rtol, fisherform_error* error);

/* out has `count` entries. */
FISHERFORM_API fisherform_status fisherform_batch_logdet(const fisherform_fisher* fisher, size_t count,
                                                         const double* thetas, size_t thetas_length,
                                                         double damping, double* out, size_t out_length,
                                                         fisherform_error* error);

/* out is count × P. */
FISHERFORM_API fisherform_status fisherform_batch_eigenvalues(const fisherform_fisher* fisher, size_t count,
                                                              const double* thetas, size_t thetas_length,
                                                              double* out, size_t out_length,
                                                              fisherform_error* error);

/* out has `count` entries. */
FISHERFORM_API fisherform_status fisherform_batch_rcond(const fisherform_fisher* fisher, size_t count,
                                                        const double* thetas, size_t thetas_length,
                                                        double* out, size_t out_length,
                                                        fisherform_error* error);

/* out has `count` entries. */
FISHERFORM_API fisherform_status fisherform_batch_trace(const fisherform_fisher* fisher, size_t count,
                                                        const double* thetas, size_t thetas_length,
                                                        double* out, size_t out_length,
                                                        fisherform_error* error);

/* out has `count` entries. */
FISHERFORM_API fisherform_status fisherform_batch_loss(const fisherform_task* task,
                                                       const fisherform_fisher* student, size_t count,
                                                       const double* thetas, size_t thetas_length,
                                                       double* out, size_t out_length,
                                                       fisherform_error* error);

/* out is count × P: the gradients in the free parameters, as fisherform_batch_solve takes them. */
FISHERFORM_API fisherform_status fisherform_batch_gradient(const fisherform_task* task,
                                                           const fisherform_fisher* student, size_t count,
                                                           const double* thetas, size_t thetas_length,
                                                           double* out, size_t out_length,
                                                           fisherform_error* error);

#ifdef __cplusplus
}
#endif
#endif
