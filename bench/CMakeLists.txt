# Benchmark programs. They are built on request, and those with a peer only if it is found.
foreach(name survey time_variants)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.c candidates.c layers.c spot_check.c
                 ${conv_test_objects})
  target_link_libraries(${name} PRIVATE pleat_conv_objects)
endforeach()

if(PLEAT_TRAINER)
  add_executable(limits EXCLUDE_FROM_ALL limits.c machine.c ${conv_test_objects})
  target_link_libraries(limits PRIVATE pleat_trainer_objects)
endif()

add_executable(traffic EXCLUDE_FROM_ALL traffic.c layers.c ${conv_test_objects})
target_link_libraries(traffic PRIVATE pleat_conv_objects)

find_path(ONEDNN_INCLUDE oneapi/dnnl/dnnl.h HINTS ${ONEDNN_PREFIX}/include NO_DEFAULT_PATH)
find_library(ONEDNN_LIBRARY dnnl HINTS ${ONEDNN_PREFIX}/lib NO_DEFAULT_PATH)
if(ONEDNN_INCLUDE AND ONEDNN_LIBRARY)
  add_executable(versus_onednn EXCLUDE_FROM_ALL versus_onednn.c onednn.c layers.c machine.c spot_check.c
                 ${conv_test_objects})
  target_include_directories(versus_onednn SYSTEM PRIVATE ${ONEDNN_INCLUDE})
  target_link_libraries(versus_onednn PRIVATE pleat_conv_objects ${ONEDNN_LIBRARY})
endif()

if(PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(FFTW QUIET IMPORTED_TARGET fftw3f)
endif()
if(FFTW_FOUND)
  add_executable(versus_fftw EXCLUDE_FROM_ALL versus_fftw.c layers.c ${conv_test_objects})
  target_link_libraries(versus_fftw PRIVATE pleat_conv_objects PkgConfig::FFTW)
endif()
