enable_language(C)

function(fisherform_test name source)
  add_executable(${name} ${source})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

fisherform_test(test_core test_core.cpp)
fisherform_configure(test_core)

if(TARGET fisherform::c)
  fisherform_test(test_c_interface test_c_interface.c)
  target_link_libraries(test_c_interface PRIVATE fisherform::c $<$<BOOL:${UNIX}>:m>)
  set_target_properties(test_c_interface PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
endif()
