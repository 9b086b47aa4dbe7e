# The Python extension, rushlight._C.

# Debian ships Python's headers apart from the interpreter. Those of any build of the same minor version give the
# same ABI.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sysconfig; print(sysconfig.get_path('include'), end='')"
                OUTPUT_VARIABLE python_headers COMMAND_ERROR_IS_FATAL ANY)
if(NOT EXISTS "${python_headers}/Python.h" AND NOT EXISTS "${Python_INCLUDE_DIR}/Python.h")
  set(python_minor "${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")
  rushlight_fetch("headers of Python ${python_minor}" "${PROJECT_BINARY_DIR}/python" --spec "python ${python_minor}.*")
  set(Python_INCLUDE_DIR "${PROJECT_BINARY_DIR}/python/include/python${python_minor}" CACHE PATH "" FORCE)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_hint
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED HINTS "${nanobind_hint}")

file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
nanobind_add_module(_C NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_C PRIVATE rushlight rushlight_options)
# Hidden, the extension would get its own copy of each inline variable, such as the thread's modes.
set_target_properties(_C PROPERTIES CXX_VISIBILITY_PRESET default)
target_compile_options(_C PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-attributes>)
target_link_options(_C PRIVATE LINKER:--version-script=${exports},-Bsymbolic-functions)
