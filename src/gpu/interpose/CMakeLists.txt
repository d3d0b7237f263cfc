# The libcuda.so.1 that stands in front of the real driver.
warpcheck_sources(sources)
add_library(wc_forwarder SHARED ${sources} ../../debugger/found.c)
export_api(wc_forwarder DRIVER 0)
target_compile_definitions(wc_forwarder PRIVATE CUDA_ENABLE_DEPRECATED
                           TOOLKIT_FOLDER="${CUDA_INCLUDE_DIR}/..")
target_compile_options(wc_forwarder PRIVATE -Wno-deprecated-declarations)
target_link_libraries(wc_forwarder PRIVATE wc_gate wc_capture wc_framework wc_hostcheck wc_gpu wc_engine)

set(exports ${CMAKE_CURRENT_BINARY_DIR}/forwarder.map)
# Its gates are its own: the virtual driver, which stands in for a real one in tests, has others of that name.
file(GENERATE OUTPUT ${exports}
     CONTENT "{ global: cu*; warpcheck_*; InitializeInjectionNvtxExtension; local: warpcheck_gates; *; };\n")
target_link_options(wc_forwarder PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
if(NOT WARPCHECK_SANITIZE)
  target_link_options(wc_forwarder PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(wc_forwarder PROPERTIES PREFIX "" OUTPUT_NAME libcuda.so.1 SUFFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/gpu)
