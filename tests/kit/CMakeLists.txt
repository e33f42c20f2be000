# The target gpu-kit: a folder that checks a GPU on a machine with no packages and no network.
set(kit ${PROJECT_BINARY_DIR}/gpu-kit)

set(sources conv/check_random_convs.c conv/test_gpu_conv.c conv/test_gpu_guard.c api/test_gpu_api.c
    ops/test_ops.c ops/test_layers.c graph/test_graph_ends.c backend/test_backend.c
    task/test_answers.c task/test_regression.c task/test_voxel_losses.c infer/test_windows.c
    filter/test_filter.c filter/test_filter_accuracy.c train/test_gpu_train.c)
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

# One library holds pleat and all the tests, since a second copy of pleat would not fit in the kit.
add_library(pleat-kit SHARED EXCLUDE_FROM_ALL check.c cases.c ${conv_test_objects} ${trainer_test_objects})
target_compile_definitions(pleat-kit PRIVATE "TESTS=${declarations}")
target_link_libraries(pleat-kit PRIVATE kit-tests support harness)
target_link_options(pleat-kit PRIVATE LINKER:--no-undefined)

add_executable(kit-check EXCLUDE_FROM_ALL start.c)
target_link_libraries(kit-check PRIVATE ${CMAKE_DL_LIBS})

# The command without MPI.
add_executable(kit-pleat EXCLUDE_FROM_ALL ${cli_sources})
target_include_directories(kit-pleat PRIVATE ${PROJECT_SOURCE_DIR}/cli ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(kit-pleat PRIVATE pleat-kit PkgConfig::JANSSON PkgConfig::UTF8PROC m)
set_target_properties(kit-tests kit-pleat PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# An RPATH, unlike a RUNPATH, also serves the libraries' own libraries.
foreach(target kit-check kit-pleat pleat-kit)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/lib")
endforeach()
set_target_properties(pleat-kit PROPERTIES INSTALL_RPATH "$ORIGIN")

add_custom_target(gpu-kit
                  ${CMAKE_CURRENT_SOURCE_DIR}/assemble.sh ${kit} $<TARGET_FILE:kit-check>
                  $<TARGET_FILE:kit-pleat> $<TARGET_FILE:pleat-kit>
                  DEPENDS kit-check kit-pleat pleat-kit VERBATIM)
