# The harness that holds every op to its definition. Definitions register themselves.
file(GLOB definitions CONFIGURE_DEPENDS ops/definitions/*.c)
target_sources(support PRIVATE ${definitions})
pleat_leave_unsanitized(${definitions} ops/harness/expectation.c)

file(GLOB harness_sources CONFIGURE_DEPENDS ops/harness/*.c)
add_library(harness OBJECT EXCLUDE_FROM_ALL ${harness_sources})
target_link_libraries(harness PUBLIC support)
target_include_directories(harness PUBLIC ops)
foreach(name test_ops test_layers test_joined test_norms test_graph_ends)
  target_link_libraries(${name} PRIVATE harness)
endforeach()

if(MPI_C_FOUND)
  add_executable(check_op_splits EXCLUDE_FROM_ALL ops/check_op_splits.c ${conv_test_objects}
                 ${trainer_test_objects} $<TARGET_OBJECTS:pleat_mpi_objects>)
  target_link_libraries(check_op_splits PRIVATE support harness MPI::MPI_C)
  add_dependencies(tests check_op_splits)
  foreach(ranks 3 4)
    add_test(NAME op_splits_of_${ranks} COMMAND ${mpirun} ${ranks} $<TARGET_FILE:check_op_splits>)
    # Ranks that wait give up their core, and beside a busy test they are slow to get it back.
    set_tests_properties(op_splits_of_${ranks} PROPERTIES PROCESSORS ${ranks})
  endforeach()
endif()
