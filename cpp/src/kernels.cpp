#include <fisherform/kernels.ipp>
