# Read each time that CPack runs. It leaves out of the source archive the build, and whatever git
# does not track, such as data sets and trained models.
if(CPACK_INSTALLED_DIRECTORIES)
  set(untracked)
  if(EXISTS ${CPACK_PLEAT_SOURCE}/.git)
    execute_process(COMMAND git -c core.quotePath=false ls-files --others --directory
                    WORKING_DIRECTORY ${CPACK_PLEAT_SOURCE}
                    OUTPUT_VARIABLE untracked RESULT_VARIABLE failure)
    if(failure)
      message(FATAL_ERROR "git cannot list the files of ${CPACK_PLEAT_SOURCE}")
    endif()
  endif()
  string(REGEX REPLACE "/?\n" ";" untracked "${untracked}.git\nbuild")
  list(TRANSFORM untracked PREPEND ${CPACK_PLEAT_SOURCE}/)
  set(CPACK_IGNORE_FILES ${untracked} ${CPACK_PLEAT_BUILD})
  list(TRANSFORM CPACK_IGNORE_FILES REPLACE "[][\\.*+?^$(){}|]" "\\\\\\0")
  list(TRANSFORM CPACK_IGNORE_FILES REPLACE ".+" "^\\0(/|$)")
endif()
