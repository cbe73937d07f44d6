# find_package(npud) defines npud::npud, the client library for C++ and C.

include(CMakeFindDependencyMacro)
find_dependency(absl)

if(NOT TARGET npud::npud)
  get_filename_component(_npud_lib "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
  # The library is in PREFIX/lib or PREFIX/lib/ARCHITECTURE.
  get_filename_component(_npud_prefix "${_npud_lib}" DIRECTORY)
  if(NOT EXISTS "${_npud_prefix}/include/npud")
    get_filename_component(_npud_prefix "${_npud_prefix}" DIRECTORY)
  endif()
  add_library(npud::npud SHARED IMPORTED)
  set_target_properties(npud::npud PROPERTIES
    IMPORTED_LOCATION "${_npud_lib}/libnpud.so.0"
    IMPORTED_SONAME libnpud.so.0
    INTERFACE_COMPILE_FEATURES cxx_std_17
    INTERFACE_INCLUDE_DIRECTORIES "${_npud_prefix}/include"
    INTERFACE_LINK_LIBRARIES "absl::span;absl::status;absl::statusor")
  unset(_npud_lib)
  unset(_npud_prefix)
endif()
