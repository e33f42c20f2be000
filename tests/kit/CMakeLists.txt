# The target gpu-kit: a folder that checks a GPU on a machine with no packages and no network.
set(kit ${PROJECT_BINARY_DIR}/gpu-kit)

# One program holds all the tests, each of which would otherwise bring its own copy of pleat.
set(sources conv/check_random_convs.c conv/test_gpu_conv.c api/test_gpu_api.c ops/test_ops.c
    ops/test_layers.c graph/test_graph_ends.c backend/test_backend.c filter/test_filter.c
    filter/test_filter_accuracy.c train/test_gpu_train.c conv/test_gpu_guard.c)
list(TRANSFORM sources PREPEND ../)
set(declarations)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS main=${name}_main
                              COMPILE_OPTIONS -Wno-missing-prototypes)
  string(APPEND declarations "TEST(${name})")
endforeach()
add_library(kit-tests OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(kit-tests PRIVATE harness)
add_executable(kit-check EXCLUDE_FROM_ALL check.c ${conv_test_objects} ${trainer_test_objects})
target_compile_definitions(kit-check PRIVATE "TESTS=${declarations}")
target_link_libraries(kit-check PRIVATE kit-tests support harness)

# The command without MPI.
add_executable(kit-pleat EXCLUDE_FROM_ALL ${cli_sources})
target_include_directories(kit-pleat PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_link_libraries(kit-pleat PRIVATE pleat PkgConfig::JANSSON PkgConfig::UTF8PROC m)
set_target_properties(kit-tests kit-pleat PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(program kit-check kit-pleat)
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${program} PROPERTIES BUILD_RPATH "$ORIGIN/lib")
endforeach()

add_custom_target(gpu-kit
                  ${CMAKE_CURRENT_SOURCE_DIR}/assemble.sh ${kit} $<TARGET_FILE:kit-check> $<TARGET_FILE:kit-pleat>
                  DEPENDS kit-check kit-pleat VERBATIM)
