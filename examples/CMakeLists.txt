# Builds the C and C++ examples against an installed tidl-ep. See docs/embedding.md.
cmake_minimum_required(VERSION 3.22)
project(tidl_ep_examples C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(tidl_ep REQUIRED)
# conda-forge's ONNX Runtime brings a C++ library that may be newer than the one the compiler links with.
add_link_options(LINKER:--allow-shlib-undefined)

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE tidl_ep::tidl_ep)

add_executable(ti_program ti_program.cc)
target_link_libraries(ti_program PRIVATE tidl_ep::tidl_ep)
