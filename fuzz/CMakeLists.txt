# One libFuzzer program for all of pleat's parsers. It is a project of its own, so that it is built
# with Clang whatever builds the rest; see `make fuzz`.
cmake_minimum_required(VERSION 3.16)
project(pleat-fuzz LANGUAGES C)
set(root ${CMAKE_CURRENT_SOURCE_DIR}/..)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET cfitsio zlib jansson libzip libutf8proc libtiff-4 libpng libjpeg libwebp)
set(PROJECT_SOURCE_DIR ${root})
include(${root}/cmake/Nifti.cmake)
include(${root}/cmake/Stb.cmake)
include(${root}/cmake/Onnx.cmake)

set(patterns base/*.c tensor/*.c comm/*.c formats/*.c formats/*/*.c graph/*.c ops/*.c
    ops/onnx/*.c model/*.c model/onnx/*.c data/*.c data/*/*.c
    filter/bank*.c conv/tune_cache.c)
list(TRANSFORM patterns PREPEND ${root}/src/)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "/base/parallel[^/]*$")
add_library(parsers STATIC ${sources})
pleat_add_onnx(parsers)
target_include_directories(parsers PUBLIC ${root}/include ${root}/src)
target_compile_definitions(parsers PUBLIC _DEFAULT_SOURCE _XOPEN_SOURCE=700)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(parsers PUBLIC -std=c11 -O1 -gline-tables-only -fno-pie ${sanitizers})
target_link_libraries(parsers PUBLIC PkgConfig::LIBRARIES PkgConfig::PROTOBUF_C Nifti::nifti2 m)

# Parsing never runs a layer, so the kernels and all that leads to them stay unlinked. A call to one
# would be reported as a crash.
add_executable(fuzz main.c parsers.c)
target_link_libraries(fuzz PRIVATE parsers)
target_link_options(fuzz PRIVATE ${sanitizers} -no-pie
                    LINKER:--unresolved-symbols=ignore-in-object-files)
