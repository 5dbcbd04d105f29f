# Defines fisherform::fortran in a project that has enabled Fortran. A module file suits only the compiler
# that wrote it, so the user's own compiler builds `source`.
function(fisherform_define_fortran source)
  if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET fisherform::fortran)
    set(modules "${CMAKE_CURRENT_BINARY_DIR}/fisherform_modules")
    file(MAKE_DIRECTORY "${modules}")
    add_library(fisherform_fortran STATIC EXCLUDE_FROM_ALL "${source}")
    set_target_properties(fisherform_fortran PROPERTIES
      Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
    target_include_directories(fisherform_fortran PUBLIC "${modules}")
    target_link_libraries(fisherform_fortran PUBLIC fisherform::c)

    # Imported, so that a user's library can link it and still be exported.
    add_library(fisherform::fortran INTERFACE IMPORTED GLOBAL)
    target_link_libraries(fisherform::fortran INTERFACE fisherform_fortran)
  endif()
endfunction()
