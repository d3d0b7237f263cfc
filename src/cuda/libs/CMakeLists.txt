warpcheck_layer(libraries wc_runtime wc_api m ${CMAKE_DL_LIBS})
# So that no entry point escapes the comparison with its header.
target_compile_options(wc_libraries PRIVATE -Wmissing-prototypes)
set_source_files_properties(element.c sparse/inspect.c sparse/loops.c PROPERTIES COMPILE_OPTIONS -O3) # for vector code
set_source_files_properties(lt/product.c PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-math-errno;-fno-trapping-math")
