#!/usr/bin/env bash
# A project that takes pleat in with FetchContent gets its targets, and nothing else of it. This only
# configures; the sources and their rules are those that the other tests build.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"

quietly "$CMAKE" -S "$source_folder/tests/consumer" -B parent -G "Unix Makefiles" -DPLEAT_MPI=OFF \
    -DPLEAT_URL=unused -DPLEAT_TAG=unused -DFETCHCONTENT_SOURCE_DIR_PLEAT="$source_folder"

says "C_FLAGS" cat parent/CMakeFiles/train-static.dir/flags.make
if grep -E '^C_(FLAGS|DEFINES) = .*-' output || grep -F "$source_folder/src" output; then
    fail "pleat's flags reach its parent's sources"
fi
says "-O2" cat parent/_deps/pleat-build/CMakeFiles/pleat_conv_objects.dir/flags.make
if grep -E '^(CMAKE_BUILD_TYPE|CMAKE_C_FLAGS|CMAKE_PROJECT_VERSION):.*=.|^(CPACK|CMAKE_INSTALL_LIBDIR)' parent/CMakeCache.txt; then
    fail "pleat sets these in its parent's cache"
fi
[ ! -e parent/compile_commands.json ] || fail "pleat makes its parent export compile commands"
(cd parent && says "Total Tests: 1" "$(dirname "$(command -v "$CMAKE")")/ctest" -N)
if grep -r 'file(INSTALL' --include=cmake_install.cmake parent; then
    fail "pleat adds to what its parent installs"
fi
if find parent/_deps/pleat-build -name '*.dir' -not -name 'pleat*' | grep .; then
    fail "these targets may clash with a parent's"
fi
