# The folders of src/, lowest first. A file belongs to the longest of them that holds it, and uses only its own and those
# before. One that has no CMakeLists.txt is built with the folder around it.
set(WARPCHECK_LAYERS
    host base finding ptx ir model cuda/api
    check check/barrier check/host check/host/launch framework
    engine engine/state engine/measure engine/checks engine/memory engine/lower engine/instructions engine/simd engine/decode
    engine/sched engine/jit engine/debug
    gpu gpu/instrument gpu/monitor capture debugger capture/replay
    cuda/driver/core cuda/driver/guard cuda/driver/exec cuda/driver/memory cuda/driver/module cuda/driver/graph
    cuda/driver cuda/runtime cuda/libs cuda/torch cuda/entry
    gpu/interpose inject
    launcher/symbols launcher/report launcher/options launcher/process launcher/output launcher/server launcher/cli)

option(WARPCHECK_WERROR "Treat warnings as errors" OFF)
option(WARPCHECK_ASSERTS "Check invariants, and abort if one fails; for tests only" OFF)
set(WARPCHECK_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/warpcheck)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_program(NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(NVCC)
  file(REAL_PATH ${NVCC} nvcc_file)
  cmake_path(GET nvcc_file PARENT_PATH nvcc_folder)
  find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${nvcc_folder}/../include ${nvcc_folder}/../targets/x86_64-linux/include)
endif()
if(CUDA_INCLUDE_DIR)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h cuda_13 REGEX "^#define CUDA_VERSION (1[3-9]|[2-9][0-9])[0-9][0-9][0-9]")
endif()
if(NOT cuda_13)
  unset(NVCC CACHE)
  unset(CUDA_INCLUDE_DIR CACHE)
  message(FATAL_ERROR "Building warpcheck needs the CUDA 13 toolkit. Install it, or set CUDA_HOME to its folder.")
endif()

include_directories(${PROJECT_SOURCE_DIR}/src)
include_directories(SYSTEM ${CUDA_INCLUDE_DIR})
add_compile_definitions(_GNU_SOURCE $<$<BOOL:${WARPCHECK_ASSERTS}>:WARPCHECK_ASSERTS>)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Wno-missing-field-initializers
                    $<$<BOOL:${WARPCHECK_WERROR}>:-Werror>)
if(WARPCHECK_SANITIZE)
  add_compile_definitions(WARPCHECK_ASSERTS)
  add_compile_options(-fsanitize=${WARPCHECK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WARPCHECK_SANITIZE})
endif()

# The C files of the current folder and of those in it, but for folders that have a CMakeLists.txt of their own.
function(warpcheck_sources out)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  file(GLOB others RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
  list(TRANSFORM others REPLACE "CMakeLists.txt$" "")
  foreach(folder IN LISTS others ARGN)
    list(FILTER sources EXCLUDE REGEX "^${folder}")
  endforeach()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Makes the static library wc_NAME from those, less what EXCEPT names; further arguments are what it links.
function(warpcheck_layer name)
  cmake_parse_arguments(layer "" "" EXCEPT ${ARGN})
  warpcheck_sources(sources ${layer_EXCEPT})
  add_library(wc_${name} STATIC ${sources})
  target_link_libraries(wc_${name} PUBLIC ${layer_UNPARSED_ARGUMENTS})
endfunction()
