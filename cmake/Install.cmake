# Installs the extension as PREFIX/rushlight/_C, with its type stubs and private copies of the libraries that it needs.

set(bundled "\"$<TARGET_FILE:hwy::hwy>\"")
if(RUSHLIGHT_ONEDNN)
  string(APPEND bundled " \"$<TARGET_FILE:DNNL::dnnl>\"")
endif()
if(RUSHLIGHT_LAPACK)
  string(APPEND bundled " --lapack \"${OpenBLAS_LIBRARY}\"")
endif()
string(APPEND bundled " --headers \"${eigen_headers}/unsupported/Eigen/FFT\" \"${json_headers}/nlohmann/json.hpp\"")

install(
  CODE "execute_process(
          COMMAND \"${Python_EXECUTABLE}\" \"${PROJECT_SOURCE_DIR}/tools/bundle.py\" \"$<TARGET_FILE:_C>\"
                  \"$<TARGET_FILE:rushlight>\"
                  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/rushlight\" --libraries ${bundled}
          COMMAND_ERROR_IS_FATAL ANY)")
