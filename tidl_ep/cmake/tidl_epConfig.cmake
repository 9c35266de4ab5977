# find_package(tidl_ep) defines tidl_ep::tidl_ep: the provider's library, TI's header, and ONNX Runtime itself.
# ONNX Runtime is found on CMAKE_PREFIX_PATH, or named by ONNXRUNTIME_INCLUDE_DIR and ONNXRUNTIME_LIBRARY.

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime)
if(NOT ONNXRUNTIME_INCLUDE_DIR OR NOT ONNXRUNTIME_LIBRARY)
  set(tidl_ep_FOUND FALSE)
  set(tidl_ep_NOT_FOUND_MESSAGE
      "tidl_ep needs the headers and the library of ONNX Runtime 1.24 or later; add their folder to CMAKE_PREFIX_PATH")
  return()
endif()

if(NOT TARGET tidl_ep::tidl_ep)
  get_filename_component(_tidl_ep_root "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
  add_library(tidl_ep::provider SHARED IMPORTED)
  set_target_properties(tidl_ep::provider PROPERTIES
    IMPORTED_LOCATION "${_tidl_ep_root}/libtidl_ep_provider.so" IMPORTED_SONAME libtidl_ep_provider.so)

  add_library(tidl_ep::tidl_ep INTERFACE IMPORTED)
  # Programs include both <onnxruntime/core/...> and <core/...>.
  target_include_directories(tidl_ep::tidl_ep INTERFACE
    "${ONNXRUNTIME_INCLUDE_DIR}" "${_tidl_ep_root}/include" "${_tidl_ep_root}/include/onnxruntime")
  # ONNX Runtime comes first, since it may bring a newer C++ library than the system's, and only one is loaded.
  target_link_libraries(tidl_ep::tidl_ep INTERFACE "${ONNXRUNTIME_LIBRARY}" tidl_ep::provider)
  unset(_tidl_ep_root)
endif()
