# The launcher finds its libraries at ../lib/warpcheck from itself, so the tree can be moved.
set(manual_folder ${PROJECT_BINARY_DIR}/share)

# Has the launcher print a file that comes from its tables, and installs it as share/FILE.
function(install_printed file)
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY ${manual_folder}/${folder})
  add_custom_command(OUTPUT ${manual_folder}/${file} COMMAND warpcheck ${ARGN} > ${manual_folder}/${file}
                     DEPENDS warpcheck)
  target_sources(printed-files PRIVATE ${manual_folder}/${file})
  install(FILES ${manual_folder}/${file} DESTINATION share/${folder})
endfunction()

add_custom_target(printed-files ALL)
install_printed(man/man1/warpcheck.1 manual)
install_printed(bash-completion/completions/warpcheck completions bash)
install_printed(zsh/vendor-completions/_warpcheck completions zsh)
install_printed(fish/vendor_completions.d/warpcheck.fish completions fish)

install(TARGETS warpcheck DESTINATION bin)
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} DESTINATION lib USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/warpcheck OPTIONAL)
install(DIRECTORY docs examples DESTINATION share/doc/warpcheck OPTIONAL)

# For the wheel alone. auditwheel adds what is linked, and points our search paths here, but cannot see what is opened.
if(WARPCHECK_ZYDIS)
  find_library(ZYDIS_LIBRARY Zydis REQUIRED)
  file(REAL_PATH ${ZYDIS_LIBRARY} zydis_file)
  install(FILES ${zydis_file} DESTINATION lib/warpcheck/bundled RENAME libZydis.so.${WARPCHECK_ZYDIS}
          COMPONENT bundled EXCLUDE_FROM_ALL)
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Finds the bugs in CUDA programs, with or without a GPU")
set(CPACK_PACKAGE_DESCRIPTION "Runs an unmodified program on a virtual or real GPU, and names each bug at its line.")
set(CPACK_PACKAGE_CONTACT "The warpcheck project")
set(CPACK_PACKAGE_FILE_NAME warpcheck-${PROJECT_VERSION}-linux-x86_64)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gdb, libopenblas0, libfftw3-single3, libfftw3-double3")
if(WARPCHECK_ZYDIS)
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libzydis${WARPCHECK_ZYDIS}")
endif()
include(CPack)
