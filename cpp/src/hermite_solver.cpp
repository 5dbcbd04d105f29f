#include <fisherform/solvers/hermite.ipp>
