// A module that holds only the table of kernels, built once for each instruction set. Separate modules
// keep the linker from merging one set's copy of an inline function with another's.
#include <Python.h>

#include <fisherform/kernels.ipp>

#define FISHERFORM_JOIN(left, right) left##right
#define FISHERFORM_ENTRY(name) FISHERFORM_JOIN(PyInit_, name)
#define FISHERFORM_QUOTE(name) #name
#define FISHERFORM_TEXT(name) FISHERFORM_QUOTE(name)

PyMODINIT_FUNC FISHERFORM_ENTRY(FISHERFORM_MODULE)() {
  static PyModuleDef definition{PyModuleDef_HEAD_INIT,
                                FISHERFORM_TEXT(FISHERFORM_MODULE),
                                nullptr,
                                -1,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr,
                                nullptr};
  static auto table = fisherform::detail::double_kernels();
  PyObject* const module = PyModule_Create(&definition);
  PyObject* const capsule = PyCapsule_New(&table, nullptr, nullptr);
  const bool added = module != nullptr && PyModule_AddObjectRef(module, "table", capsule) == 0;
  Py_XDECREF(capsule);
  if (added) return module;
  Py_XDECREF(module);
  return nullptr;
}
