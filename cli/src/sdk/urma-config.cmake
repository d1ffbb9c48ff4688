# find_package(urma) for soft-urma's SDK. The targets are named after those of UMDK's own build:
# urma::urma, urma::urma_common, urma::urma_ubagg and urma::tpsa.

get_filename_component(_urma_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

set(URMA_ABI "@ABI@")
set(URMA_INCLUDE_DIRS "${_urma_prefix}/include" "${_urma_prefix}/include/ub/umdk/urma")
set(URMA_LIBRARIES urma::urma)

if(NOT TARGET urma::urma)
  foreach(_urma_name urma urma_common urma_ubagg tpsa)
    add_library(urma::${_urma_name} SHARED IMPORTED)
    set_target_properties(urma::${_urma_name} PROPERTIES
      IMPORTED_LOCATION "${_urma_prefix}/lib/lib${_urma_name}.so.0"
      IMPORTED_SONAME "lib${_urma_name}.so.0"
      INTERFACE_INCLUDE_DIRECTORIES "${URMA_INCLUDE_DIRS}")
  endforeach()
  set_target_properties(urma::urma PROPERTIES INTERFACE_LINK_LIBRARIES urma::urma_common)
  set_target_properties(urma::urma_ubagg PROPERTIES INTERFACE_LINK_LIBRARIES urma::urma)
endif()

unset(_urma_prefix)
