# The harness that holds every op to its definition. Definitions register themselves.
file(GLOB definitions CONFIGURE_DEPENDS ops/definitions/*.c)
target_sources(support PRIVATE ${definitions})

file(GLOB harness_sources CONFIGURE_DEPENDS ops/harness/*.c)
add_library(harness OBJECT EXCLUDE_FROM_ALL ${harness_sources})
target_link_libraries(harness PUBLIC support)
target_include_directories(harness PUBLIC ops)
foreach(name test_ops test_layers test_graph_ends)
  target_link_libraries(${name} PRIVATE harness)
endforeach()
