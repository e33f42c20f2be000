# CPack: a Debian package of all that is installed, and a source archive.
set(CPACK_PACKAGE_VERSION ${PROJECT_VERSION})
set(CPACK_PACKAGE_CONTACT "The pleat authors" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "convolution library and CNN trainer for CPUs and MPI clusters")
set(CPACK_PACKAGE_DESCRIPTION
    "pleat trains and runs networks that classify and segment images and volumes,
and filters images that are larger than memory. This package has the command,
the libraries and their headers.")
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/cpack.cmake)
set(CPACK_PLEAT_SOURCE ${PROJECT_SOURCE_DIR})
set(CPACK_PLEAT_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PLEAT_MANDIR ${CMAKE_INSTALL_MANDIR})
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/debian.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# For linking libpleat.a, and for ranks.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "libcfitsio-dev, libjansson-dev, libjpeg-dev, libnifti2-dev, libpng-dev, libprotobuf-c-dev, libtiff-dev, libutf8proc-dev, libwebp-dev, libzip-dev, zlib1g-dev")
if(TARGET pleat-mpi)
  string(APPEND CPACK_DEBIAN_PACKAGE_SUGGESTS ", mpi-default-bin, mpi-default-dev")
endif()

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME pleat-${PROJECT_VERSION})
include(CPack)
