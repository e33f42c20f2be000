# find_package(pleat [COMPONENTS conv pleat mpi])
#
#   conv   pleat::conv, pleat::conv-static
#   pleat  pleat::pleat, pleat::static, pleat::cli
#   mpi    pleat::mpi, pleat::mpi-static
#
# The first two are defined whenever they are installed. MPI is looked for only on request.
if(NOT pleat_FIND_COMPONENTS)
  set(pleat_FIND_COMPONENTS pleat)
  set(pleat_FIND_REQUIRED_pleat TRUE)
endif()

foreach(_pleat_part conv pleat)
  include("${CMAKE_CURRENT_LIST_DIR}/${_pleat_part}-targets.cmake" OPTIONAL)
endforeach()

if("mpi" IN_LIST pleat_FIND_COMPONENTS AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/mpi-targets.cmake")
  find_package(MPI QUIET COMPONENTS C)
  if(MPI_C_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/mpi-targets.cmake")
  endif()
endif()

foreach(_pleat_part IN LISTS pleat_FIND_COMPONENTS)
  if(TARGET pleat::${_pleat_part})
    set(pleat_${_pleat_part}_FOUND TRUE)
    continue()
  endif()
  set(pleat_${_pleat_part}_FOUND FALSE)
  if(pleat_FIND_REQUIRED_${_pleat_part})
    set(pleat_FOUND FALSE)
    if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/${_pleat_part}-targets.cmake")
      set(pleat_NOT_FOUND_MESSAGE "The component mpi needs MPI's headers, and C among the project's languages.")
    else()
      set(pleat_NOT_FOUND_MESSAGE "This pleat was built without the component ${_pleat_part}.")
    endif()
  endif()
endforeach()
unset(_pleat_part)
