#include <fisherform/learning/online/equations.ipp>
