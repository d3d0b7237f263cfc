warpcheck_layer(framework wc_hostcheck ${CMAKE_DL_LIBS} EXCEPT python/)
# Only the audit module and Python call these.
target_link_options(wc_framework INTERFACE LINKER:--undefined=warpcheck_framework_start
                    LINKER:--undefined=warpcheck_torch_open LINKER:--undefined=warpcheck_triton_load)

add_library(wc_recent_errors MODULE python/recent_errors.c)
target_link_libraries(wc_recent_errors PRIVATE wc_finding)
set_target_properties(wc_recent_errors PROPERTIES PREFIX "" OUTPUT_NAME recent_errors
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/pytest_warpcheck)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
foreach(script IN LISTS scripts)
  configure_file(${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${script} COPYONLY)
endforeach()
