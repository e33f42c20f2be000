# How pleat's libraries are put together.

# An object library of the sources that match the patterns after `dependencies`.
function(pleat_objects target dependencies)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC ${dependencies})
endfunction()

# Adds every source under the named folders of src/.
function(pleat_add_folders target)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
endfunction()

# One build of the kernel sources that match `patterns`, with the flags after it.
function(pleat_kernel_objects target isa header patterns)
  list(TRANSFORM patterns PREPEND src/kernels/isa/)
  pleat_objects(${target} "" ${patterns})
  target_compile_definitions(${target} PRIVATE SIMD_HEADER="kernels/simd/${header}")
  # Tiles exist only once inlining and unrolling have run, so even a debug build optimises.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=fast -fopenmp-simd -Wno-psabi
                         $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> ${ARGN})
  # clang-tidy takes each command of a file, and these three meet every header and type of value.
  if(NOT target MATCHES "_(portable|avx2_bf16|avx512_native)$")
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  pleat_sanitize_kernels(${target})
endfunction()

# Tells tensors/table.c of the families of kernels, which src/kernels/family.h describes.
function(pleat_find_kernel_families)
  set(folder ${PROJECT_SOURCE_DIR}/src/kernels)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/*.h)
  set(families)
  foreach(header ${headers})
    get_filename_component(name ${header} NAME_WE)
    if(EXISTS ${folder}/isa/tensors/${name}.c)
      string(APPEND families "FAMILY(${name})")
    endif()
  endforeach()
  set_source_files_properties(${folder}/isa/tensors/table.c PROPERTIES
                              COMPILE_DEFINITIONS "FAMILIES=${families}")
endfunction()

# Compiles the kernels for one instruction set, with the flags after `header`, and appends the
# targets to the list named `parts`. Nothing else is built with such flags.
function(pleat_kernels parts isa header)
  pleat_find_kernel_families()
  set(targets pleat_kernels_${isa} pleat_kernels_${isa}_bf16)
  set(of_bf16 tensors/*.c bf16/*.c)
  pleat_kernel_objects(pleat_kernels_${isa} ${isa} ${header} "*.c;narrow/*.c;tensors/*.c" ${ARGN})
  pleat_kernel_objects(pleat_kernels_${isa}_bf16 ${isa} ${header} "${of_bf16}" ${ARGN} -DBF16_VALUES)
  if(isa STREQUAL avx512)
    include(CheckCCompilerFlag)
    check_c_compiler_flag(-mavx512bf16 PLEAT_COMPILES_BF16)
  endif()
  if(isa STREQUAL avx512 AND PLEAT_COMPILES_BF16)
    pleat_kernel_objects(pleat_kernels_${isa}_native ${isa} ${header} "${of_bf16}" ${ARGN} -DBF16_VALUES
                         -mavx512bf16)
    list(APPEND targets pleat_kernels_${isa}_native)
    set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/kernels/select.c APPEND
                 PROPERTY COMPILE_DEFINITIONS WITH_NATIVE_BF16)
    target_compile_definitions(pleat_kernels_${isa} PRIVATE WITH_NATIVE_BF16)
  endif()
  set(${parts} ${${parts}} ${targets} PARENT_SCOPE)
endfunction()

# Sets `result` to the object files of the targets after it.
function(pleat_object_files result)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

# Gives a target the name that find_package has for it: pleat-conv is pleat::conv, and pleat-static
# is pleat::static.
function(pleat_alias target)
  string(REGEX REPLACE "^pleat-" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(pleat::${name} ALIAS ${target})
  else()
    add_library(pleat::${name} ALIAS ${target})
  endif()
endfunction()

# The shared library `name`, and the static one `name`-static.
function(pleat_library name parts dependencies)
  pleat_object_files(objects ${parts})
  add_library(${name} SHARED ${objects})
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  # Its threads may outlive a dlclose.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete)

  # The archive is one object whose internal names are local, so they cannot clash with a user's.
  set(merged ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(
    OUTPUT ${merged}
    COMMAND ${CMAKE_LINKER} -r -o ${merged} ${objects}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
    DEPENDS ${parts} ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name}-static STATIC ${merged})
  set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE C)

  foreach(library ${name} ${name}-static)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    foreach(dependency ${dependencies})
      target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${dependency}>)
    endforeach()
    pleat_alias(${library})
  endforeach()
endfunction()

function(pleat_example target source library)
  if(is_top_level OR PLEAT_TESTS)
    add_executable(${target} examples/${source})
    target_link_libraries(${target} PRIVATE ${library})
  endif()
endfunction()

# Adds the text of the GPU kernels, which are compiled at run time, to an object library.
function(pleat_embed_kernels target)
  set(folder ${PROJECT_SOURCE_DIR}/src/backend/gpu/kernels)
  set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/kernel_sources.c)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -DOUTPUT=${output} -P ${script}
    DEPENDS ${files} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
