#include <fisherform/solvers/iterative.ipp>
#include <fisherform/solvers/kronecker.ipp>
#include <fisherform/solvers/lanczos.ipp>
