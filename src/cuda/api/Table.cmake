# Joins table/*.txt with the toolkit's headers, and writes cuda/api/entries.h and a list of exports for each API.

set(interop_pattern "GL|VDPAU|Graphics|External|NvSci")

# Adds to `out` the symbols that the headers declare, and notes which have a form for the per-thread default stream.
function(declared_symbols out)
  set(symbols)
  foreach(header IN LISTS ARGN)
    if(NOT EXISTS ${CUDA_INCLUDE_DIR}/${header})
      continue()
    endif()
    file(STRINGS ${CUDA_INCLUDE_DIR}/${header} lines REGEX "API +cu|^ *# *define +cu[A-Za-z0-9_]+ +(__CUDA|cu)")
    foreach(line IN LISTS lines)
      if(line MATCHES "_API_(PTSZ|PTDS)\\((cu[A-Za-z0-9_]+)\\)")
        string(TOLOWER ${CMAKE_MATCH_1} suffix)
        list(APPEND symbols ${CMAKE_MATCH_2} ${CMAKE_MATCH_2}_${suffix})
      elseif(line MATCHES "(CUDAAPI|CUDARTAPI|define +cu[A-Za-z0-9_]+) +(cu[A-Za-z0-9_]+) *(\\(|$)")
        list(APPEND symbols ${CMAKE_MATCH_2})
      endif()
    endforeach()
  endforeach()
  set(${out} ${symbols} PARENT_SCOPE)
endfunction()

declared_symbols(driver_symbols cuda.h cudaProfiler.h cudaGL.h cudaEGL.h cudaVDPAU.h)
declared_symbols(runtime_symbols cuda_runtime_api.h cuda_profiler_api.h cuda_gl_interop.h cuda_egl_interop.h
                 cuda_vdpau_interop.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/table/newer.list)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/table/newer.list rows REGEX "^[^#]")
foreach(row IN LISTS rows)
  if(row MATCHES "^([A-Za-z0-9_]+) ([0-9]+)$")
    list(APPEND driver_symbols ${CMAKE_MATCH_1})
    set(since_${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
  else()
    list(APPEND runtime_symbols ${row})
  endif()
endforeach()
set(symbols ${driver_symbols} ${runtime_symbols} __cudaLaunchKernel_ptsz)

# Sets needs_KEY and function_KEY, where KEY is the symbol with .12 for @12, and adds to traits_NAME and `symbols`.
macro(read_row)
  if(NOT row MATCHES "^([A-Za-z0-9_]+)(@12)? +(nothing|probe|init|context|plain|absent) *([A-Za-z0-9_]*)([ +a-z_]*)$")
    message(FATAL_ERROR "${fragment}: cannot read '${row}'")
  endif()
  set(symbol ${CMAKE_MATCH_1})
  string(REPLACE @ . key ${symbol}${CMAKE_MATCH_2})
  string(TOUPPER "${CMAKE_MATCH_5}" traits)
  if(NOT CMAKE_MATCH_3 STREQUAL absent)
    string(TOUPPER ${CMAKE_MATCH_3} needs_${key})
    set(function_${key} ${symbol})
    if(CMAKE_MATCH_4)
      set(function_${key} ${CMAKE_MATCH_4})
    endif()
    list(APPEND symbols ${symbol})
  endif()
  name_of(${symbol})
  string(REPLACE + "| CALL_" traits "${traits}")
  string(APPEND traits_${name} "${traits}")
endmacro()

# Sets `name` to the symbol as users write it.
macro(name_of symbol)
  string(REGEX REPLACE "_(v[0-9]|(v[0-9]_)?(64|ptsz|ptds))$" "" name ${symbol})
endmacro()

file(GLOB fragments CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/table/*.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${fragments})
foreach(fragment IN LISTS fragments)
  file(STRINGS ${fragment} rows REGEX "^[^#]")
  foreach(row IN LISTS rows)
    read_row()
    # CUDA 13's headers no longer name the per-thread forms of CUDA 12's versioned symbols.
    if(DEFINED function_${key} AND symbol MATCHES "^(cuda.*)_v[0-9]$" AND ${name}_ptsz IN_LIST runtime_symbols)
      list(APPEND symbols ${symbol}_ptsz)
    endif()
  endforeach()
endforeach()
list(REMOVE_DUPLICATES symbols)
list(SORT symbols)

# The n-th type that the headers give for a driver function is that of its symbol NAME_vn.
file(GLOB typedef_headers ${CUDA_INCLUDE_DIR}/cuda*Typedefs.h)
foreach(header IN LISTS typedef_headers)
  file(STRINGS ${header} lines REGEX "\\*PFN_cu")
  foreach(line IN LISTS lines)
    if(line MATCHES "\\*PFN_(cu[A-Za-z0-9]+)_v([0-9]+)\\)")
      list(APPEND versions_${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
    endif()
  endforeach()
endforeach()

set(entries "")
set(index 0)
# Further arguments are the last columns.
macro(add_entry api needs traits)
  string(JOIN ", " columns ${index} ${symbol} "\"${title}\"" ${api} ${needs} "${traits}${traits_${name}}" ${ARGN})
  string(APPEND entries " \\\n    X(${columns})")
  string(APPEND exports_${api} "export ${symbol}, ${index}\n")
  math(EXPR index "${index} + 1")
endmacro()

macro(add_cuda_entry api key)
  if(DEFINED function_${key})
    add_entry(${api} ${needs_${key}} "${traits}" ${since} ${function_${key}})
  elseif(name MATCHES ${interop_pattern})
    add_entry(${api} NOTHING "${traits}" ${since} api_no_interop)
  else()
    add_entry(${api} NOTHING "${traits}" ${since} api_not_built)
  endif()
endmacro()

foreach(symbol IN LISTS symbols)
  string(REGEX REPLACE "_pt(sz|ds)$" "" plain ${symbol})
  name_of(${symbol})
  string(REPLACE __cudaLaunchKernel "the <<<>>> launch" title ${name})
  set(traits "")
  if(NOT plain STREQUAL symbol)
    set(traits "CALL_PER_THREAD | ")
  endif()
  set(since 0)
  if(NOT symbol MATCHES "^(__)?cuda")
    set(versions ${versions_${name}})
    list(REMOVE_DUPLICATES versions)
    list(SORT versions COMPARE NATURAL)
    set(position 0)
    if(plain MATCHES "_v([0-9])$")
      math(EXPR position "${CMAKE_MATCH_1} - 1")
    endif()
    list(LENGTH versions count)
    if(DEFINED since_${plain})
      set(since ${since_${plain}})
    elseif(position LESS count)
      list(GET versions ${position} since)
    endif()
    string(APPEND traits CALL_DRIVER)
    add_cuda_entry(DRIVER ${plain})
    continue()
  endif()
  string(APPEND traits CALL_RUNTIME)
  if(NOT DEFINED function_${plain}.12)
    add_cuda_entry(RUNTIME ${plain})
  else()
    add_cuda_entry(RUNTIME_12 ${plain}.12)
    if(DEFINED function_${plain} OR symbol IN_LIST runtime_symbols)
      add_cuda_entry(RUNTIME_13 ${plain})
    endif()
  endif()
endforeach()
set(cuda_entries "${entries}")
set(cuda_entry_count ${index})
string(APPEND exports_RUNTIME_12 "${exports_RUNTIME}")
string(APPEND exports_RUNTIME_13 "${exports_RUNTIME}")

set(entries "")
include(Libraries.cmake)

foreach(api DRIVER RUNTIME_12 RUNTIME_13 ${prefixes})
  file(GENERATE OUTPUT ${generated}/cuda/api/${api}.inc CONTENT "${exports_${api}}")
endforeach()
file(CONFIGURE OUTPUT ${generated}/cuda/api/entries.h @ONLY CONTENT
"// Made from src/cuda/api/table and the toolkit's headers. cuda/api/api.h explains the columns.
#pragma once
#define CUDA_ENTRY_COUNT @cuda_entry_count@
#define API_ENTRY_COUNT @index@
#define API_LIBRARIES(X)@libraries@
")
file(CONFIGURE OUTPUT ${generated}/cuda/api/entry_lists.h @ONLY CONTENT
"// Likewise. These lists are long, and few files need them.
#pragma once
#define CUDA_ENTRIES(X)@cuda_entries@
#define LIBRARY_ENTRIES(X)@entries@
#define LIBRARY_FUNCTIONS(X)@library_functions@
")

function(error_list out header pattern)
  file(STRINGS ${CUDA_INCLUDE_DIR}/${header} lines REGEX "^ +(${pattern}) += *[0-9]")
  list(TRANSFORM lines REPLACE "^ +([A-Za-z0-9_]+) .*" "X(\\1)")
  list(JOIN lines " " joined)
  set(${out} ${joined} PARENT_SCOPE)
endfunction()

error_list(driver_errors cuda.h "CUDA_SUCCESS|CUDA_ERROR_[A-Z0-9_]+")
error_list(runtime_errors driver_types.h "cudaSuccess|cudaError[A-Za-z0-9]+")
file(GENERATE OUTPUT ${generated}/cuda/api/errors.h CONTENT
"// Made from the toolkit's headers.
#pragma once
#define DRIVER_ERRORS(X) ${driver_errors}
#define RUNTIME_ERRORS(X) ${runtime_errors}
")
