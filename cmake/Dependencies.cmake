# Finds each dependency where it is installed, or else fetches the version that pyproject.toml pins.
#
# To build offline, run `python tools/conda.py PREFIX hwy dnnl Eigen3 nlohmann_json` and
# `python tools/conda.py OTHER lapack` beforehand, and pass "-DCMAKE_PREFIX_PATH=PREFIX;OTHER".

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# Installs packages into `prefix`. The other arguments are those of tools/conda.py.
function(rushlight_fetch what prefix)
  if(NOT RUSHLIGHT_FETCH)
    message(FATAL_ERROR "Found no ${what}, and RUSHLIGHT_FETCH is off. Name its prefix in CMAKE_PREFIX_PATH.")
  endif()
  message(STATUS "Found no ${what}: fetching from conda-forge")
  execute_process(COMMAND "${Python_EXECUTABLE}" "${PROJECT_SOURCE_DIR}/tools/conda.py" "${prefix}" ${ARGN}
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Could not fetch ${what}. To build offline, name its prefix in CMAKE_PREFIX_PATH.")
  endif()
endfunction()

macro(rushlight_find_library package version title)
  find_package(${package} ${version} CONFIG QUIET)
  if(NOT ${package}_FOUND)
    rushlight_fetch("${title} ${version}" "${PROJECT_BINARY_DIR}/native" ${package})
    find_package(${package} ${version} CONFIG REQUIRED PATHS "${PROJECT_BINARY_DIR}/native" NO_DEFAULT_PATH)
  endif()
endmacro()

if(RUSHLIGHT_DISPATCH)
  rushlight_find_library(hwy 1.4 Highway)
  set(highway hwy::hwy)
else()
  # Only the choice at run time needs its library. The headers suit any processor, so a cross build takes the host's.
  function(rushlight_validate_highway result folder)
    file(STRINGS "${folder}/hwy/base.h" is_recent REGEX "^#define HWY_MINOR ([4-9]|[1-9][0-9])")
    if(NOT is_recent)
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endfunction()
  find_path(highway_headers hwy/highway.h VALIDATOR rushlight_validate_highway)
  if(NOT highway_headers)
    rushlight_fetch("Highway 1.4" "${PROJECT_BINARY_DIR}/native" hwy)
    find_path(highway_headers hwy/highway.h REQUIRED PATHS "${PROJECT_BINARY_DIR}/native/include" NO_DEFAULT_PATH)
  endif()
  set(highway rushlight_highway)
  add_library(rushlight_highway INTERFACE IMPORTED)
  target_include_directories(rushlight_highway INTERFACE "${highway_headers}")
  target_compile_definitions(rushlight_highway INTERFACE HWY_HEADER_ONLY)
endif()

# Only its FFT module is used, which is all headers.
rushlight_find_library(Eigen3 5.0 Eigen)
get_target_property(eigen_headers Eigen3::Eigen INTERFACE_INCLUDE_DIRECTORIES)
set_source_files_properties(src/cpu/fft/library.cpp PROPERTIES COMPILE_OPTIONS "-isystem${eigen_headers}")

# All headers too. It reads the header of a safetensors file, and a saved graph.
rushlight_find_library(nlohmann_json 3.11 "JSON for Modern C++")
get_target_property(json_headers nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
list(GET json_headers 0 json_headers)
# Searched last, as the folder may be /usr/include, which must not come before the compiler's own.
set_source_files_properties(src/io/safetensors.cpp src/io/graph_text.cpp PROPERTIES COMPILE_OPTIONS
                            "-idirafter${json_headers}")

if(RUSHLIGHT_ONEDNN)
  rushlight_find_library(dnnl 3.13 oneDNN)
  if(NOT DNNL_CPU_RUNTIME STREQUAL "OMP")
    message(FATAL_ERROR "The oneDNN in ${dnnl_DIR} runs on ${DNNL_CPU_RUNTIME}, but it must share Rushlight's OpenMP "
                        "threads. Name an OpenMP build in CMAKE_PREFIX_PATH, or pass -DRUSHLIGHT_ONEDNN=OFF.")
  endif()
endif()

if(RUSHLIGHT_LAPACK)
  include(cmake/Lapack.cmake)
endif()
