# cmake -DFOLDER=... -DOUTPUT=... -P Embed.cmake writes each file of the folder as a C string,
# source_NAME.
file(GLOB files ${FOLDER}/*)
set(text "#include \"backend/gpu/sources.h\"\n")
foreach(file ${files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND text "const char source_${name}[] = {${bytes}0};\n")
endforeach()
file(WRITE ${OUTPUT} "${text}")
