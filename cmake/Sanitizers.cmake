# What PLEAT_SANITIZE instruments, and how.

if(PLEAT_SANITIZE)
  set(sanitizer_flags -fsanitize=${PLEAT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  # These builds take longer to compile than to run.
  if(PLEAT_SANITIZE STREQUAL thread)
    list(APPEND sanitizer_flags -Og)
  else()
    list(APPEND sanitizer_flags -O1)
  endif()
  # UBSan's messages are a third of each program. Without them it traps, and ASan prints the stack.
  if(PLEAT_SANITIZE MATCHES "address.*undefined" AND NOT PLEAT_LINES)
    list(APPEND sanitizer_flags -fsanitize-undefined-trap-on-error)
  endif()
  add_compile_options(${sanitizer_flags})
  add_link_options(-fsanitize=${PLEAT_SANITIZE})
endif()

# Instrumenting the unrolled tiles takes many minutes, and every set has the same source, so only the
# portable fp32 kernels are. The others get the flags of a plain build, and so its objects from ccache.
function(pleat_sanitize_kernels target)
  if(PLEAT_SANITIZE AND target STREQUAL pleat_kernels_portable)
    # Watching the scopes of accumulators would keep them out of registers.
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined -fno-sanitize-address-use-after-scope -g0)
  elseif(PLEAT_SANITIZE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    list(REMOVE_ITEM options ${sanitizer_flags})
    set_target_properties(${target} PROPERTIES COMPILE_OPTIONS "${options}")
  endif()
endfunction()

# For sources that only compute what a test expects: they hold no code of the product.
function(pleat_leave_unsanitized)
  if(PLEAT_SANITIZE)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O2)
  endif()
endfunction()
