# What `cmake --install` puts where. The installed tree may be moved: no file names its prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(templates ${PROJECT_SOURCE_DIR}/packaging)
set(made ${PROJECT_BINARY_DIR}/packaging)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pleat)
set(doc_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/pleat)
file(MAKE_DIRECTORY ${made})

# The static libraries need the OpenMP runtime of the compiler that built them, which need not be the
# user's, so the flags name it.
set(conv_flags)
foreach(name ${OpenMP_C_LIB_NAMES})
  get_filename_component(folder "${OpenMP_${name}_LIBRARY}" DIRECTORY)
  if(NOT name MATCHES "^(gomp|pthread)$" AND folder)
    list(APPEND conv_flags -L${folder})
  endif()
  list(APPEND conv_flags -l${name})
endforeach()
list(APPEND conv_flags -lpthread -ldl -lm)
set(all_flags)
foreach(dependency ${all_dependencies})
  if(dependency MATCHES "^PkgConfig::(.+)")
    list(APPEND all_flags ${${CMAKE_MATCH_1}_LDFLAGS})
  endif()
endforeach()
list(APPEND all_flags ${NIFTI_LDFLAGS} -lz ${conv_flags})

# Installs both forms of a library, as the CMake package's `component`, and its pkg-config file.
# `static_flags` are what the archive needs.
function(pleat_install_library name component static_flags requires description)
  list(REMOVE_DUPLICATES static_flags)
  foreach(flag ${static_flags})
    target_link_libraries(${name}-static INTERFACE $<INSTALL_INTERFACE:${flag}>)
  endforeach()
  install(TARGETS ${name} ${name}-static EXPORT pleat-${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT pleat-${component} NAMESPACE pleat:: FILE ${component}-targets.cmake
          DESTINATION ${cmake_folder})

  list(JOIN static_flags " " static_flags)
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(${templates}/pleat.pc.in ${made}/${name}.pc @ONLY)
  install(FILES ${made}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

pleat_install_library(pleat-conv conv "${conv_flags}" "" "Convolution in one to three dimensions, and its gradients")
set(headers core.h conv.h stop.h)

if(TARGET pleat)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET pleat-cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries})
  install(TARGETS pleat-cli EXPORT pleat-pleat)
  pleat_install_library(pleat pleat "${all_flags}" ""
                        "Convolution, networks that classify and segment, and filtering of large images")
  file(GLOB headers RELATIVE ${PROJECT_SOURCE_DIR}/include/pleat ${PROJECT_SOURCE_DIR}/include/pleat/*.h)
  list(REMOVE_ITEM headers mpi.h)
  install(FILES ${templates}/completion.bash RENAME pleat
          DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions)
  # The page is made by running the CLI.
  if(NOT CMAKE_CROSSCOMPILING)
    add_custom_command(
      OUTPUT ${made}/pleat.1
      COMMAND sh ${templates}/man-page.sh $<TARGET_FILE:pleat-cli> ${made}/pleat.1
      DEPENDS pleat-cli ${templates}/man-page.sh ${templates}/pleat.1.in
      VERBATIM)
    add_custom_target(pleat-man ALL DEPENDS ${made}/pleat.1)
    install(FILES ${made}/pleat.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  endif()
endif()

if(TARGET pleat-mpi)
  set_target_properties(pleat-mpi PROPERTIES INSTALL_RPATH $ORIGIN)
  pleat_install_library(pleat-mpi mpi "" "pleat = ${PROJECT_VERSION}"
                        "pleat's contexts that span MPI ranks; compile with mpicc")
  list(APPEND headers mpi.h)
endif()

list(TRANSFORM headers PREPEND include/pleat/)
install(FILES ${headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/pleat)
# Source that was written for an earlier release compiles with this one.
write_basic_package_version_file(${made}/pleat-config-version.cmake VERSION ${PROJECT_VERSION}
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${templates}/pleat-config.cmake ${made}/pleat-config-version.cmake
        DESTINATION ${cmake_folder})
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${doc_folder})
install(DIRECTORY docs examples DESTINATION ${doc_folder})
