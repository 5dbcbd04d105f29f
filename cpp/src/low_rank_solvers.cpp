#include <fisherform/fisher/estimates.ipp>
#include <fisherform/solvers/low_rank.ipp>
#include <fisherform/solvers/row_space.ipp>
