# Runs CTest's NPU tests under npud, so that `ctest -j` needs no RESOURCE_LOCK.
#
#   include(npud.cmake)
#   add_npu_test(NAME add COMMAND add_test -x final.xclbin)
#   add_npu_test(NAME llama CONTEXTS 15 COMMAND llama_test)
#   add_npu_test(NAME latency EXCLUSIVE COMMAND latency_test)
#   add_npu_test(NAME soak FLAGS --max-hold 10m --priority -1 COMMAND soak_test)
#
# FLAGS takes any other flags of `npuctl exec`. A test's TIMEOUT includes its wait
# for the NPU, and --max-hold does not.

find_program(NPUCTL npuctl REQUIRED)

function(add_npu_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "EXCLUSIVE" "NAME;CONTEXTS"
                        "FLAGS;COMMAND")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "add_npu_test does not take: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(flags --label "${arg_NAME}" ${arg_FLAGS})
  if(arg_EXCLUSIVE)
    list(APPEND flags --exclusive)
  endif()
  if(arg_CONTEXTS)
    list(APPEND flags --contexts "${arg_CONTEXTS}")
  endif()
  list(POP_FRONT arg_COMMAND program)
  if(TARGET "${program}")
    set(program "$<TARGET_FILE:${program}>")
  endif()
  add_test(NAME "${arg_NAME}"
           COMMAND "${NPUCTL}" exec ${flags} -- "${program}" ${arg_COMMAND})
endfunction()
