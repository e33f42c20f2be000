# stb_image is one header, which src/formats/stb.c compiles.
find_path(PLEAT_STB_INCLUDE stb_image.h PATH_SUFFIXES stb)
if(NOT PLEAT_STB_INCLUDE)
  message(FATAL_ERROR "stb_image.h is missing; on Debian or Ubuntu, install libstb-dev")
endif()
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/formats/stb.c APPEND PROPERTY
             COMPILE_OPTIONS -idirafter ${PLEAT_STB_INCLUDE})
