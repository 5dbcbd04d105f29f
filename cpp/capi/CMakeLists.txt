add_library(fisherform_c SHARED fisherform.cpp)
add_library(fisherform::c ALIAS fisherform_c)
fisherform_configure(fisherform_c compiled)
target_compile_definitions(fisherform_c PRIVATE FISHERFORM_VERSION="${PROJECT_VERSION}")
target_include_directories(fisherform_c PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Hidden symbols keep this library's Eigen apart from the caller's.
set_target_properties(fisherform_c PROPERTIES
  OUTPUT_NAME fisherform EXPORT_NAME c VERSION ${PROJECT_VERSION} SOVERSION 0
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The standard library's templates would be exported all the same.
  target_link_options(fisherform_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

if(FISHERFORM_INSTALL)
  install(TARGETS fisherform_c EXPORT fisherform)
  install(FILES fisherform.h TYPE INCLUDE)
  # Paths start from the file's own folder, so that cmake --install --prefix works.
  foreach(folder INCLUDEDIR LIBDIR)
    file(RELATIVE_PATH to_${folder} ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_${folder}})
  endforeach()
  configure_file(fisherform.pc.in fisherform.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/fisherform.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
