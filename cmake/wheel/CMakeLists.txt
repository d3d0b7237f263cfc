# What goes into the wheel: the installed tree, as data files, so that the command is native and finds ../lib/warpcheck.
cmake_minimum_required(VERSION 3.22)
project(warpcheck-wheel NONE)

set(root ${PROJECT_SOURCE_DIR}/../..)
set(WARPCHECK_BUILD "" CACHE PATH "A finished build to pack; by default one is made")
if(NOT WARPCHECK_BUILD)
  set(WARPCHECK_BUILD ${PROJECT_BINARY_DIR}/build)
  include(ExternalProject)
  ExternalProject_Add(warpcheck SOURCE_DIR ${root} BINARY_DIR ${WARPCHECK_BUILD} INSTALL_COMMAND "" USES_TERMINAL_BUILD ON
                      CMAKE_ARGS -DBUILD_TESTING=OFF -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM})
endif()

foreach(component Unspecified bundled)
  install(CODE "execute_process(COMMAND \"${CMAKE_COMMAND}\" --install \"${WARPCHECK_BUILD}\" --component ${component}
                                --prefix \"${SKBUILD_DATA_DIR}\" COMMAND_ERROR_IS_FATAL ANY)")
endforeach()
