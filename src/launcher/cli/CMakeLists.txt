file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /main\\.c$)
add_library(wc_cli STATIC ${sources})
target_link_libraries(wc_cli PUBLIC wc_server wc_capture wc_hostcheck wc_api)
if(WARPCHECK_ZYDIS)
  set_source_files_properties(run.c PROPERTIES COMPILE_DEFINITIONS ZYDIS_SONAME="libZydis.so.${WARPCHECK_ZYDIS}")
endif()

# The digest changes the command, so that a compiler cache notices an edit to a page.
set(manual ${PROJECT_SOURCE_DIR}/docs/reference)
foreach(page findings.md messages.md)
  file(SHA1 ${manual}/${page} page_digest)
  string(APPEND digest ${page_digest})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual}/${page})
endforeach()
set_source_files_properties(explain.c PROPERTIES
                            COMPILE_DEFINITIONS "MANUAL_FOLDER=\"${manual}\";MANUAL_DIGEST=\"${digest}\"")

add_executable(warpcheck main.c)
target_link_libraries(warpcheck wc_cli)
add_dependencies(warpcheck wc_audit debug-session)
