cmake_minimum_required(VERSION 3.16)

project(pleat LANGUAGES C)

# Given to project(), the version would also become that of a parent project that has none.
file(STRINGS include/pleat/core.h version_line REGEX "define PLEAT_VERSION ")
string(REGEX MATCH "([0-9]+)\\.[0-9]+\\.[0-9]+" PROJECT_VERSION "${version_line}")
set(PROJECT_VERSION_MAJOR ${CMAKE_MATCH_1})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/pleat/core.h)

string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" is_top_level)
option(PLEAT_TRAINER "Build libpleat and the CLI, which need zlib, Jansson, libpng, libjpeg, libtiff, libwebp, stb, libzip and nifticlib" ON)
option(PLEAT_MPI "Build libpleat-mpi, and a CLI that runs under mpirun, if MPI is found" ON)
option(PLEAT_TESTS "Offer the tests, if cmocka is found" ${is_top_level})
option(PLEAT_INSTALL "Have rules for installing" ${is_top_level})
option(PLEAT_WIDE_TESTS "Also test the tile shapes of AVX-512 in portable code; slow to build" OFF)
option(PLEAT_SIMD "Build the kernels for AVX2 and AVX-512, or NEON, beside the portable ones" ON)
option(PLEAT_AVX512 "Build the kernels for AVX-512, which take half of the time to compile" ON)
option(PLEAT_LINES "Keep line numbers, for debuggers and profilers" ON)
option(PLEAT_WERROR "Treat compiler warnings as errors" OFF)
set(PLEAT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(is_top_level)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
else()
  # Whatever the parent's flags, pleat must be fast and must see its NaNs.
  add_compile_options($<$<CONFIG:>:-O2> -fno-fast-math)
endif()
set(CMAKE_C_FLAGS_RELEASE -O2)
if(PLEAT_LINES)
  string(APPEND CMAKE_C_FLAGS_RELEASE " -g1")
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The static libraries are made from machine code.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options(-fno-lto)

add_compile_definitions(_DEFAULT_SOURCE _XOPEN_SOURCE=700)
# Rows of function tables share one signature, so unused parameters are normal here.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wpointer-arith -Wno-unused-parameter $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(PLEAT_WERROR)
  add_compile_options(-Werror)
endif()
include(cmake/Sanitizers.cmake)

# pip clones a repository to a new folder each time, which must not defeat ccache.
if(SKBUILD AND is_top_level AND NOT CMAKE_C_COMPILER_LAUNCHER)
  find_program(PLEAT_CCACHE ccache)
  if(PLEAT_CCACHE)
    set(CMAKE_C_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${PLEAT_CCACHE})
  endif()
endif()

include(cmake/Libraries.cmake)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

# libpleat-conv: convolution alone.
set(conv_dependencies OpenMP::OpenMP_C Threads::Threads m ${CMAKE_DL_LIBS})
pleat_objects(pleat_conv_objects "${conv_dependencies}" src/base/*.c src/tensor/*.c src/kernels/*.c
              src/comm/*.c src/backend/*.c src/backend/*/*.c src/conv/*.c src/conv/*/*.c
              src/api/core.c src/api/conv.c)
pleat_embed_kernels(pleat_conv_objects)
set(conv_parts pleat_conv_objects)
pleat_kernels(conv_parts portable portable.h)
if(NOT PLEAT_SIMD)
  set_source_files_properties(src/kernels/select.c PROPERTIES COMPILE_DEFINITIONS PORTABLE_ONLY)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  pleat_kernels(conv_parts avx2 avx2.h -mavx2 -mfma)
  if(PLEAT_AVX512)
    pleat_kernels(conv_parts avx512 avx512.h -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma)
    set_property(SOURCE src/kernels/select.c APPEND PROPERTY COMPILE_DEFINITIONS WITH_AVX512)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  pleat_kernels(conv_parts neon neon.h)
endif()
pleat_library(pleat-conv "${conv_parts}" "${conv_dependencies}")
pleat_example(example-convolve convolve.c pleat::conv)

# libpleat: all of that, and the trainer.
if(PLEAT_TRAINER)
  find_package(ZLIB REQUIRED)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.11)
  pkg_check_modules(PLEAT_DATA_FORMATS REQUIRED IMPORTED_TARGET libpng>=1.6.31 libjpeg libzip>=1.0
                    libtiff-4>=4.1 libwebp>=0.6 cfitsio>=3.47)
  pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc>=2.2)
  include(cmake/Nifti.cmake)
  include(cmake/Stb.cmake)
  include(cmake/Onnx.cmake)
  set(all_dependencies ${conv_dependencies} ZLIB::ZLIB PkgConfig::JANSSON PkgConfig::PLEAT_DATA_FORMATS
      PkgConfig::PROTOBUF_C PkgConfig::UTF8PROC Nifti::nifti2)
  pleat_objects(pleat_trainer_objects "${all_dependencies}" src/api/data.c src/api/filter.c
                src/api/model.c src/api/network.c src/api/plan.c src/api/timeline.c src/api/run.c src/api/windows.c
                src/api/ranks.c src/api/scans.c)
  pleat_add_folders(pleat_trainer_objects formats graph ops compile runtime model data task infer train
                    planner open filter)
  pleat_add_onnx(pleat_trainer_objects)
  # A node holds its op's struct of settings as bytes, and GCC would copy it before they are written.
  target_compile_options(pleat_trainer_objects PRIVATE -fno-strict-aliasing)
  set(all_parts ${conv_parts} pleat_trainer_objects)
  pleat_library(pleat "${all_parts}" "${all_dependencies}")

  file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
  add_executable(pleat-cli ${cli_sources})
  target_include_directories(pleat-cli PRIVATE cli)
  target_link_libraries(pleat-cli PRIVATE pleat PkgConfig::JANSSON PkgConfig::UTF8PROC m)
  # It takes its own libpleat, even if LD_LIBRARY_PATH names another.
  target_link_options(pleat-cli PRIVATE LINKER:--disable-new-dtags)
  set_target_properties(pleat-cli PROPERTIES OUTPUT_NAME pleat)
  pleat_alias(pleat-cli)

  if(PLEAT_MPI)
    find_package(MPI COMPONENTS C)
  endif()
  if(PLEAT_MPI AND MPI_C_FOUND)
    pleat_objects(pleat_mpi_objects "MPI::MPI_C;Threads::Threads" src/comm/mpi/*.c)
    pleat_library(pleat-mpi pleat_mpi_objects Threads::Threads)
    target_link_libraries(pleat-mpi PUBLIC pleat MPI::MPI_C)
    target_link_libraries(pleat-mpi-static PUBLIC pleat-static MPI::MPI_C)
    target_link_libraries(pleat-cli PRIVATE pleat-mpi)
    target_compile_definitions(pleat-cli PRIVATE WITH_MPI)
    pleat_example(example-ranks train_on_ranks.c pleat::mpi)
  endif()
  pleat_example(example-train train_from_memory.c pleat::pleat)
  pleat_example(example-frames classify_frames.c pleat::pleat)
  pleat_example(example-segment segment.c pleat::pleat)
endif()

if(SKBUILD AND is_top_level)
  include(cmake/Wheel.cmake)
elseif(PLEAT_INSTALL)
  include(cmake/Install.cmake)
  if(is_top_level)
    include(cmake/Packages.cmake)
  endif()
endif()

if(PLEAT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
