# nifticlib, as the target Nifti::nifti2, and NIFTI_LDFLAGS for those who link libpleat.a. It has no
# pkg-config file, and Debian's CMake package for it names programs that are not installed with it.
find_path(PLEAT_NIFTI_INCLUDE nifti2_io.h PATH_SUFFIXES nifti)
find_library(PLEAT_NIFTI_LIBRARY nifti2)
find_library(PLEAT_ZNZ_LIBRARY znz)
if(NOT PLEAT_NIFTI_INCLUDE OR NOT PLEAT_NIFTI_LIBRARY OR NOT PLEAT_ZNZ_LIBRARY)
  message(FATAL_ERROR "nifticlib is missing; on Debian or Ubuntu, install libnifti2-dev")
endif()
add_library(Nifti::nifti2 INTERFACE IMPORTED)
target_include_directories(Nifti::nifti2 INTERFACE ${PLEAT_NIFTI_INCLUDE})
target_link_libraries(Nifti::nifti2 INTERFACE ${PLEAT_NIFTI_LIBRARY} ${PLEAT_ZNZ_LIBRARY})

set(NIFTI_LDFLAGS -lnifti2 -lznz)
get_filename_component(nifti_folder ${PLEAT_NIFTI_LIBRARY} DIRECTORY)
if(NOT nifti_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  list(PREPEND NIFTI_LDFLAGS -L${nifti_folder})
endif()
