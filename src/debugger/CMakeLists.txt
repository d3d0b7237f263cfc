warpcheck_layer(debugger wc_engine EXCEPT session/)
set_source_files_properties(condition.c view.c PROPERTIES COMPILE_OPTIONS -O3)

file(GLOB session_sources CONFIGURE_DEPENDS session/*.c)
add_executable(debug-session ${session_sources})
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
target_link_libraries(debug-session wc_debugger PkgConfig::LIBELF)
set_target_properties(debug-session PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} gdb/*.py gdb/warpcheck/*.py)
foreach(script IN LISTS scripts)
  configure_file(${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${script} COPYONLY)
endforeach()
configure_file(warpcheck-gdb ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/warpcheck-gdb COPYONLY)
install(PROGRAMS warpcheck-gdb DESTINATION bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/editors DESTINATION share/doc/warpcheck)

# Nothing calls into this layer: it joins in from a constructor.
add_library(wc_debugger_attached INTERFACE)
target_link_libraries(wc_debugger_attached INTERFACE wc_debugger)
target_link_options(wc_debugger_attached INTERFACE LINKER:--undefined=debugger_attach,--undefined=warpcheck_found)
