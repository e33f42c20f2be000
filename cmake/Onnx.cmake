# ONNX import and export: protobuf-c, and the C that it generates from src/formats/onnx/onnx.proto.

pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c>=1.3)
find_program(PLEAT_PROTOC_C protoc-c)
if(NOT PLEAT_PROTOC_C)
  message(FATAL_ERROR "protoc-c is missing; on Debian or Ubuntu, install protobuf-c-compiler")
endif()

# Adds the generated code to an object library. The target `pleat_onnx_schema` only
# generates the code.
function(pleat_add_onnx target)
  set(schema ${PROJECT_SOURCE_DIR}/src/formats/onnx/onnx.proto)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  set(code ${folder}/formats/onnx/onnx.pb-c.c ${folder}/formats/onnx/onnx.pb-c.h)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${code}
    COMMAND ${PLEAT_PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/src --c_out=${folder} ${schema}
    DEPENDS ${schema}
    VERBATIM)
  add_custom_target(pleat_onnx_schema DEPENDS ${code})
  add_dependencies(${target} pleat_onnx_schema)
  target_sources(${target} PRIVATE ${code})
  target_include_directories(${target} SYSTEM PUBLIC ${folder})
endfunction()
