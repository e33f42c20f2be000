# The tests of what a release promises: its examples and docs, what it installs, and how it fails.
set(release_test_settings CC=${CMAKE_C_COMPILER} CMAKE=${CMAKE_COMMAND})
function(pleat_release_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env ${release_test_settings}
                                bash ${CMAKE_CURRENT_SOURCE_DIR}/release/${name}.sh ${PROJECT_BINARY_DIR})
endfunction()

# A program cannot link instrumented libraries without the sanitizers' own flags.
if(PLEAT_INSTALL AND NOT PLEAT_SANITIZE)
  add_executable(write_docs_data EXCLUDE_FROM_ALL release/write_docs_data.c ${conv_test_objects}
                 ${trainer_test_objects})
  target_link_libraries(write_docs_data PRIVATE support)
  add_dependencies(tests write_docs_data)
  pleat_release_test(docs)
  pleat_release_test(pages)
  pleat_release_test(released_examples)
  pleat_release_test(install)
  pleat_release_test(subproject)
endif()

# Nor can Python load them.
if(NOT PLEAT_SANITIZE)
  add_test(NAME python COMMAND ${CMAKE_COMMAND} -E env ${release_test_settings}
                               bash ${CMAKE_CURRENT_SOURCE_DIR}/python/run.sh ${PROJECT_BINARY_DIR})
  set_tests_properties(python PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: there is no Python")
endif()

add_library(refusals OBJECT EXCLUDE_FROM_ALL allocations/failing_heap.c allocations/harness.c allocations/fixtures.c)
target_link_libraries(refusals PUBLIC support)
target_link_libraries(test_data_allocations PRIVATE refusals)
target_link_libraries(test_model_allocations PRIVATE refusals)

if(PLEAT_SANITIZE STREQUAL thread)
  add_test(NAME threads_planted_race COMMAND test_threads race)
  set_tests_properties(threads_planted_race PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()
