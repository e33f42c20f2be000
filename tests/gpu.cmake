# The tests of the GPU back end, which have the label `gpu`. They run on PLEAT_TEST_DEVICE, or else
# on OpenCL, and are skipped where there is no such device.
add_executable(check_nvrtc EXCLUDE_FROM_ALL backend/check_nvrtc.c ${conv_test_objects})
target_link_libraries(check_nvrtc PRIVATE pleat_conv_objects)
target_include_directories(check_nvrtc PRIVATE support)
add_executable(gpu_declarations EXCLUDE_FROM_ALL backend/gpu_declarations.c)
target_include_directories(gpu_declarations PRIVATE ../include ../src)
add_dependencies(tests check_nvrtc gpu_declarations)

find_path(CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_path(OPENCL_HEADERS CL/cl.h)
foreach(vendor CUDA OPENCL)
  if(${vendor}_HEADERS)
    target_include_directories(gpu_declarations SYSTEM PRIVATE ${${vendor}_HEADERS})
    target_compile_definitions(gpu_declarations PRIVATE WITH_${vendor}_HEADERS)
  endif()
endforeach()

add_test(NAME gpu_declarations COMMAND gpu_declarations)
add_test(NAME gpu_random_convs COMMAND check_random_convs 12 1 device)
add_test(NAME gpu_backend COMMAND test_backend device)
add_test(NAME gpu_ops COMMAND test_ops device)
add_test(NAME gpu_layers COMMAND test_layers device)
add_test(NAME gpu_graph_ends COMMAND test_graph_ends device)
add_test(NAME gpu_regression COMMAND test_regression device)
add_test(NAME gpu_answers COMMAND test_answers device)
add_test(NAME gpu_voxel_losses COMMAND test_voxel_losses device)
add_test(NAME gpu_windows COMMAND test_windows device)
add_test(NAME gpu_filter COMMAND test_filter device)
add_test(NAME gpu_filter_accuracy COMMAND test_filter_accuracy device)
set(gpu_tests gpu_voxel_losses gpu_declarations gpu_backend gpu_random_convs gpu_ops gpu_layers gpu_graph_ends
    gpu_regression gpu_answers gpu_windows gpu_filter gpu_filter_accuracy test_gpu_conv test_gpu_guard test_gpu_api test_gpu_train)
set(after_convolutions gpu_random_convs test_gpu_api test_gpu_guard)
if(MPI_C_FOUND)
  add_test(NAME gpu_data_split COMMAND ${mpirun} 3 $<TARGET_FILE:check_ranks> device)
  list(APPEND gpu_tests gpu_data_split)
  list(APPEND after_convolutions gpu_data_split)
endif()
set_tests_properties(${gpu_tests} PROPERTIES LABELS gpu)

# These run none of the host code that the others do not, so sanitizers have nothing to add.
if(NOT PLEAT_SANITIZE)
  add_test(NAME oclgrind COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/backend/oclgrind.sh ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME nvrtc_sm_80 COMMAND check_nvrtc 80)
  add_test(NAME nvrtc_sm_90 COMMAND check_nvrtc 90)
  # The kit's size depends on the system's libraries, so only a strict build holds it to a limit.
  add_test(NAME kit_is_complete COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kit/is_complete.sh
           $<TARGET_FILE:test_gpu_train> $<$<BOOL:${PLEAT_WERROR}>:40000000>)
  list(APPEND gpu_tests oclgrind nvrtc_sm_80 nvrtc_sm_90)
endif()
set_tests_properties(${gpu_tests} PROPERTIES SKIP_RETURN_CODE 77)

# PoCL takes seconds over a kernel, and keeps it. In this order few are compiled twice at once.
set_tests_properties(test_gpu_conv PROPERTIES COST 1000)
set_tests_properties(gpu_filter_accuracy PROPERTIES DEPENDS gpu_filter)
set_tests_properties(${after_convolutions} gpu_ops test_gpu_train PROPERTIES DEPENDS test_gpu_conv)
set_tests_properties(gpu_layers gpu_graph_ends gpu_regression gpu_answers gpu_windows PROPERTIES DEPENDS gpu_ops)

add_subdirectory(kit)
