# The native tests and the fuzzers. They need Clang and doctest; scripts/support/sanitized.sh builds them.
add_compile_options(-O0)  # Instrumented code is slow to optimise.
find_package(doctest REQUIRED)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.cc)
add_executable(native_tests ${native_sources})
target_link_libraries(native_tests PRIVATE engine doctest::doctest)

if(TIDL_SANITIZERS MATCHES address)
  target_compile_definitions(engine PRIVATE TIDL_ADDRESS_SANITIZER)
  # Kernels are left out: tracing their loops would slow the fuzzers and teach them nothing.
  target_compile_options(engine PRIVATE -fsanitize=fuzzer-no-link)
  function(add_fuzzer name)
    add_executable(fuzz_${name} fuzz/${name}.cc ${ARGN})
    target_link_libraries(fuzz_${name} PRIVATE engine)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endfunction()
  add_fuzzer(loader fuzz/mutator.cc native/allocations.cc)
  add_fuzzer(options)
else()
  # The tests replace operator new, which ThreadSanitizer allows only if its runtime is a shared library.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.tsan-${CMAKE_SYSTEM_PROCESSOR}.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET runtime PARENT_PATH runtime_folder)
  target_link_options(native_tests PRIVATE -shared-libsan -Wl,-rpath,${runtime_folder})
endif()
