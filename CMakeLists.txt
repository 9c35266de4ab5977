cmake_minimum_required(VERSION 3.22)
project(tidl_ep CXX)

option(TIDL_WERROR "Treat warnings as errors" OFF)
option(TIDL_EMULATE_VNNI "For tests: build the VNNI kernels on SIMDe, so that any AVX2 CPU runs them" OFF)
option(TIDL_PYTHON "Build the Python bindings" ON)
set(TIDL_PYTHON_HEADERS "" CACHE STRING "Include folders of the Pythons to bind to, in place of the one that runs here")
set(TIDL_SANITIZERS "" CACHE STRING "Sanitizers to build with, as for -fsanitize; adds the native tests")
set(TIDL_OPTIMIZATION -O1 CACHE STRING "The optimisation level of a build with sanitizers")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# A contracted multiply and add would round differently from one CPU to the next.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra $<$<BOOL:${TIDL_WERROR}>:-Werror>)
include_directories(csrc)
if(TIDL_SANITIZERS)
  add_compile_options(${TIDL_OPTIMIZATION} -gline-tables-only -fsanitize=${TIDL_SANITIZERS} -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TIDL_SANITIZERS})
  set(binding_optimization -O0)
else()
  set(binding_optimization -O1)
  set(kernel_optimization -O3)
endif()

# Builds a folder of kernels with its instruction set's flags; a folder with a vec.h gets the portable kernels too.
function(add_kernel_family name)
  file(GLOB sources CONFIGURE_DEPENDS csrc/kernels/${name}/*.cc)
  if(EXISTS ${PROJECT_SOURCE_DIR}/csrc/kernels/${name}/vec.h)
    file(GLOB portable CONFIGURE_DEPENDS csrc/kernels/portable/*.cc)
  endif()
  if(TIDL_SANITIZERS MATCHES undefined AND NOT name STREQUAL scalar)
    # UBSan takes minutes over unrolled vector tiles. It sees the same walk in the scalar family; ASan sees both.
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=undefined,float-cast-overflow)
  endif()
  add_library(kernels_${name} OBJECT ${sources} ${portable})
  target_compile_definitions(kernels_${name} PRIVATE TIDL_FAMILY=${name})
  target_compile_options(kernels_${name} PRIVATE ${kernel_optimization}
                         -iquote${PROJECT_SOURCE_DIR}/csrc/kernels/${name} ${ARGN})
  target_sources(engine INTERFACE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

# Object files rather than an archive, from which the linker would drop the layers: they register themselves.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS csrc/base/*.cc csrc/ops/*.cc csrc/runtime/*.cc)
add_library(engine OBJECT ${engine_sources} csrc/kernels/cpu.cc csrc/kernels/families.cc)

add_kernel_family(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernel_family(avx2 -mavx2 -mfma)
  if(TIDL_SANITIZERS)
    file(STRINGS /proc/cpuinfo host_vnni REGEX "vnni" LIMIT_COUNT 1)
  endif()
  if(TIDL_SANITIZERS AND NOT host_vnni)
    # Instrumenting kernels that cannot run here would only take time.
    set_source_files_properties(csrc/kernels/families.cc PROPERTIES COMPILE_DEFINITIONS TIDL_WITHOUT_VNNI)
  elseif(TIDL_EMULATE_VNNI)
    set(emulated -mavx2 -mfma -O1 -Wno-psabi -include${PROJECT_SOURCE_DIR}/tests/target/emulated_vnni.h)
    add_kernel_family(avxvnni ${emulated})
    add_kernel_family(avx512vnni ${emulated})
    set_source_files_properties(csrc/kernels/cpu.cc PROPERTIES COMPILE_DEFINITIONS TIDL_EMULATE_VNNI)
  else()
    add_kernel_family(avxvnni -mavx2 -mfma -mavxvnni)
    add_kernel_family(avx512vnni -mfma -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Scheduled for the in-order cores; the others reorder for themselves.
  add_kernel_family(neon -mtune=cortex-a53)
  add_kernel_family(neondot -march=armv8.2-a+dotprod -mtune=cortex-a55)
  add_kernel_family(neoni8mm -march=armv8.2-a+dotprod+i8mm)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # Reordering before registers are allocated makes full tiles spill. scripts/support/model_kernels.py checks the result.
    file(GLOB tiled_sources csrc/kernels/neon*/*.cc)
    set_source_files_properties(${tiled_sources} PROPERTIES COMPILE_OPTIONS
                                "-fno-schedule-insns;-fno-tree-ter;-frename-registers")
  endif()
endif()

# The plugin links to neither ONNX Runtime nor Python. It stays loaded because threads hold objects of its own.
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REPLACE "version = " "TIDL_VERSION=" version_definition "${version_line}")
file(GLOB provider_sources CONFIGURE_DEPENDS csrc/provider/*.cc)
add_library(tidl_ep_provider SHARED ${provider_sources})
set_source_files_properties(csrc/provider/ti_c_api.cc PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/tidl_ep/include)
target_compile_definitions(tidl_ep_provider PRIVATE ${version_definition})
target_link_libraries(tidl_ep_provider PRIVATE engine ${CMAKE_DL_LIBS})
target_link_options(tidl_ep_provider PRIVATE -Wl,-z,nodelete
                    -Wl,--version-script=${PROJECT_SOURCE_DIR}/csrc/provider/exports.map)

# Laid out as in the Python package, so that one configuration file serves both.
install(TARGETS tidl_ep_provider DESTINATION lib/tidl_ep)
install(DIRECTORY tidl_ep/cmake tidl_ep/include DESTINATION lib/tidl_ep)

function(finish_bindings target)
  target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/pybind11)
  target_compile_options(${target} PRIVATE ${binding_optimization})
  target_link_libraries(${target} PRIVATE engine)
endfunction()

if(TIDL_PYTHON)
  file(GLOB binding_sources CONFIGURE_DEPENDS python/*.cc)
  if(TIDL_PYTHON_HEADERS)
    # pybind11 has no stable ABI, so each Python gets a module of its own. The engine is compiled once for all.
    foreach(headers IN LISTS TIDL_PYTHON_HEADERS)
      file(STRINGS ${headers}/patchlevel.h minor REGEX "define PY_MINOR_VERSION")
      string(REGEX MATCH "[0-9]+" minor "${minor}")
      set(target _engine)
      if(TARGET _engine)
        set(target _engine_3${minor})
      endif()
      add_library(${target} MODULE ${binding_sources})
      set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME _engine
                            SUFFIX .cpython-3${minor}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu.so)
      target_include_directories(${target} SYSTEM PRIVATE ${headers})
      finish_bindings(${target})
    endforeach()
  else()
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
    Python_add_library(_engine MODULE WITH_SOABI ${binding_sources})
    finish_bindings(_engine)
    if(TIDL_BINDINGS_SUFFIX)
      set_target_properties(_engine PROPERTIES SUFFIX ${TIDL_BINDINGS_SUFFIX})
    endif()
  endif()
  # Only pybind11's headers are needed, so the same ones serve a cross build.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import pybind11; print(pybind11.get_include(), end='')"
                  OUTPUT_VARIABLE pybind11_headers COMMAND_ERROR_IS_FATAL ANY)
  # pip installs them at a new path for each build, which would defeat ccache.
  file(CREATE_LINK ${pybind11_headers} ${PROJECT_BINARY_DIR}/pybind11 SYMBOLIC)
endif()

add_executable(benchmark_kernels EXCLUDE_FROM_ALL scripts/benchmark/kernels.cc)
target_link_libraries(benchmark_kernels PRIVATE engine)

if(TIDL_SANITIZERS)
  add_subdirectory(tests)
endif()
