# The program that runs a saved graph with no Python.

add_executable(rushlight-run EXCLUDE_FROM_ALL programs/run_graph.cpp)
target_link_libraries(rushlight-run PRIVATE rushlight rushlight_options)
if(RUSHLIGHT_ONEDNN)
  # conda-forge's oneDNN needs the newer C++ library that lies beside it.
  find_library(oneDNN_CXX_LIBRARY libstdc++.so.6 PATHS "${dnnl_DIR}/../.." NO_DEFAULT_PATH)
  if(oneDNN_CXX_LIBRARY)
    target_link_libraries(rushlight-run PRIVATE "${oneDNN_CXX_LIBRARY}")
  endif()
endif()
