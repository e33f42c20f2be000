# The tests of what a release promises: its interface, what it installs, and how it fails.
set(release_test_settings CC=${CMAKE_C_COMPILER} CMAKE=${CMAKE_COMMAND})
function(pleat_release_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E env ${release_test_settings}
                                bash ${CMAKE_CURRENT_SOURCE_DIR}/release/${name}.sh ${PROJECT_BINARY_DIR})
endfunction()

pleat_release_test(interface)
# A program cannot link instrumented libraries without the sanitizers' own flags.
if(PLEAT_INSTALL AND NOT PLEAT_SANITIZE)
  pleat_release_test(install)
  pleat_release_test(subproject)
endif()

target_sources(test_allocations PRIVATE support/failing_heap.c)

if(PLEAT_SANITIZE STREQUAL thread)
  add_test(NAME threads_planted_race COMMAND test_threads race)
  set_tests_properties(threads_planted_race PROPERTIES PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()
