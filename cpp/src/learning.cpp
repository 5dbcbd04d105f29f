#include <fisherform/learning/learning.ipp>
