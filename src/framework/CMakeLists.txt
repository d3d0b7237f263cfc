warpcheck_layer(framework wc_hostcheck ${CMAKE_DL_LIBS})
# Only the audit module and Python call these.
target_link_options(wc_framework INTERFACE LINKER:--undefined=warpcheck_framework_start
                    LINKER:--undefined=warpcheck_torch_open LINKER:--undefined=warpcheck_triton_load
                    LINKER:--undefined=warpcheck_test_take_errors)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
foreach(script IN LISTS scripts)
  configure_file(${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${script} COPYONLY)
endforeach()
