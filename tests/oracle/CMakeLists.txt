add_executable(list_tables list_tables.c)
target_link_libraries(list_tables wc_engine wc_api)
set_target_properties(list_tables PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

find_package(Python3 COMPONENTS Interpreter)
add_custom_target(support-page
                  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/support.py $<TARGET_FILE:list_tables>
                          ${PROJECT_SOURCE_DIR}/docs/reference/support.md)
