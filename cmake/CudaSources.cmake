# Puts the text of the kernels into the module, which compiles them at run time. Run as a script, it writes that table.

if(CMAKE_SCRIPT_MODE_FILE)
  set(table "")
  foreach(name IN LISTS NAMES)
    file(READ ${ROOT}/${name} text)
    string(APPEND table "{\"${name}\", R\"rushlight(${text})rushlight\"},\n")
  endforeach()
  file(WRITE ${OUTPUT} "${table}")
  return()
endif()

function(embed_cuda_sources target)
  set(root ${PROJECT_SOURCE_DIR}/src)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${root} ${root}/cuda/device/*)
  if(RUSHLIGHT_CUDA_SIMULATION)
    list(APPEND names cuda/emulator/builtins.cuh cuda/emulator/machine.h)
  endif()
  list(TRANSFORM names PREPEND ${root}/ OUTPUT_VARIABLE paths)
  set(table ${CMAKE_CURRENT_BINARY_DIR}/embedded/kernel_sources.inc)
  add_custom_command(
    OUTPUT ${table}
    COMMAND ${CMAKE_COMMAND} -DROOT=${root} "-DNAMES=${names}" -DOUTPUT=${table} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${paths} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${table})
  set_property(SOURCE ${root}/cuda/jit/sources.cpp APPEND PROPERTY INCLUDE_DIRECTORIES
                                                                   ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
