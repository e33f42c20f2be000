# A user's project, which builds the examples against each form of each library. It fetches pleat
# from PLEAT_URL at PLEAT_TAG if those are set, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.16)
project(consumer C)
enable_testing()

if(PLEAT_URL)
  include(FetchContent)
  FetchContent_Declare(pleat GIT_REPOSITORY ${PLEAT_URL} GIT_TAG ${PLEAT_TAG})
  FetchContent_MakeAvailable(pleat)
  set(examples ${pleat_SOURCE_DIR}/examples)
else()
  # As the first release's docs have it.
  find_package(pleat 1.0 REQUIRED COMPONENTS conv pleat OPTIONAL_COMPONENTS mpi)
  set(examples ${CMAKE_CURRENT_SOURCE_DIR}/../../examples)
endif()

function(example name source library)
  add_executable(${name} ${examples}/${source})
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

example(convolve convolve.c pleat::conv)
example(convolve-static convolve.c pleat::conv-static)
example(train train_from_memory.c pleat::pleat)
example(train-static train_from_memory.c pleat::static)
if(TARGET pleat::mpi)
  example(ranks train_on_ranks.c pleat::mpi)
  example(ranks-static train_on_ranks.c pleat::mpi-static)
endif()
add_test(NAME version COMMAND pleat::cli --version)
