warpcheck_layer(torch wc_runtime wc_framework)
target_compile_options(wc_torch PRIVATE -fexceptions)

# Only Python calls into this layer.
add_library(wc_torch_attached INTERFACE)
target_link_libraries(wc_torch_attached INTERFACE wc_torch)
target_link_options(wc_torch_attached INTERFACE LINKER:--undefined=warpcheck_operator_submit
                    LINKER:--undefined=warpcheck_tensor_allocate LINKER:--undefined=warpcheck_kernel_install
                    LINKER:--undefined=warpcheck_torch_note_shapes)
