cmake_minimum_required(VERSION 3.25)
file(STRINGS python/rushlight/version.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+(\\.[0-9]+)*" version "${version}")
project(rushlight VERSION ${version} LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# What is fetched or probed is for the machine that builds.
set(is_native ON)
if(CMAKE_CROSSCOMPILING)
  set(is_native OFF)
endif()
option(RUSHLIGHT_ONEDNN "Use oneDNN for the convolutions and products that it does best" ${is_native})
option(RUSHLIGHT_LAPACK "Use OpenBLAS for the solves and factorisations of rushlight.linalg" ${is_native})
option(RUSHLIGHT_FETCH "Fetch the dependencies that are not installed from conda-forge" ${is_native})
option(RUSHLIGHT_BUNDLE "Install private copies of the libraries that are not the system's" ${is_native})
option(RUSHLIGHT_PYTHON "Build the Python extension, and install everything inside its package" ${is_native})
set(lacks_python ON)
if(RUSHLIGHT_PYTHON)
  set(lacks_python OFF)
endif()
option(RUSHLIGHT_STATIC "Also build and install the static library" ${lacks_python})
set(is_x86 OFF)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(is_x86 ON)
endif()
option(RUSHLIGHT_DISPATCH "Compile the kernels for several instruction sets, and choose at run time" ${is_x86})

include(cmake/Dependencies.cmake)

add_library(rushlight_options INTERFACE)
target_include_directories(rushlight_options INTERFACE src include)
target_compile_options(rushlight_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi
                                                   -fno-math-errno -ffp-contract=off -fno-plt
                                                   -fno-semantic-interposition)
# Parsing these takes half a second, which is a third of the time for most sources.
target_precompile_headers(rushlight_options INTERFACE <algorithm> <array> <atomic> <cmath> <complex> <functional> <map>
                          <memory> <mutex> <numeric> <optional> <span> <string> <unordered_map> <variant> <vector>)
if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  target_compile_definitions(rushlight_options INTERFACE _FILE_OFFSET_BITS=64)
endif()
include(cmake/Sanitizers.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(bindings|cpu|cuda|distributed/nccl)/")
add_library(rushlight_core OBJECT ${core_sources})
target_link_libraries(rushlight_core PUBLIC rushlight_options PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
set_source_files_properties(src/api/c/settings.cpp PROPERTIES COMPILE_DEFINITIONS RUSHLIGHT_VERSION="${version}")

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS src/cpu/*.cpp)
add_library(rushlight_cpu OBJECT ${cpu_sources})
target_link_libraries(rushlight_cpu PUBLIC rushlight_options PRIVATE ${highway} OpenMP::OpenMP_CXX)
# Kernels are compiled for AVX-512, AVX2 and the baseline on x86, and for NEON on Arm. SVE's vectors have no size, so
# they cannot be members of the value type that formulas use.
target_compile_definitions(
  rushlight_cpu
  PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_AVX10_2|HWY_AVX3_SPR|HWY_AVX3_ZEN4|HWY_AVX3_DL|HWY_SSE4|HWY_SSSE3|HWY_ALL_SVE|HWY_NEON_BF16)"
)
target_compile_options(rushlight_cpu PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=cheap>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(arm|aarch64)" AND CMAKE_SIZEOF_VOID_P EQUAL 4)
  # This NEON has no float64 and flushes tiny numbers, so the kernels get Highway's plain arrays. GCC before 12.3
  # miscompiles those unless it leaves out these two optimisations (its bugs 106322 and 106187).
  target_compile_definitions(rushlight_cpu PRIVATE HWY_COMPILE_ONLY_EMU128 HWY_BROKEN_EMU128=0)
  target_compile_options(rushlight_cpu PRIVATE -fno-tree-vectorize -fno-strict-aliasing)
elseif(NOT RUSHLIGHT_DISPATCH)
  target_compile_definitions(rushlight_cpu PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()
if(RUSHLIGHT_ONEDNN)
  target_link_libraries(rushlight_cpu PRIVATE DNNL::dnnl)
  target_compile_definitions(rushlight_cpu PRIVATE RUSHLIGHT_ONEDNN)
endif()
if(RUSHLIGHT_LAPACK)
  # OpenBLAS is not linked but loaded on first use, so that importing does not pay for it.
  set_source_files_properties(src/cpu/linalg/lapack.cpp PROPERTIES COMPILE_DEFINITIONS RUSHLIGHT_LAPACK)
endif()

# The extension and users' programs share one library, and with it the operators, the threads and the allocator.
set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(rushlight SHARED)
add_library(rushlight::rushlight ALIAS rushlight)
target_link_libraries(rushlight PRIVATE rushlight_core rushlight_cpu)
target_link_options(rushlight PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions,--no-undefined)
set_target_properties(rushlight PROPERTIES LINK_DEPENDS ${exports})

add_library(rushlight_static STATIC)
target_link_libraries(rushlight_static PRIVATE rushlight_core rushlight_cpu)
set_target_properties(rushlight_static PROPERTIES OUTPUT_NAME rushlight EXCLUDE_FROM_ALL $<NOT:$<BOOL:${RUSHLIGHT_STATIC}>>)

if(RUSHLIGHT_PYTHON)
  include(cmake/Extension.cmake)
endif()
include(cmake/Runner.cmake)
include(cmake/Fuzzer.cmake)
include(cmake/Cuda.cmake)
include(cmake/Install.cmake)
