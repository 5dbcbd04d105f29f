#include <fisherform/fisher/batch.ipp>
#include <fisherform/learning/losses.ipp>
