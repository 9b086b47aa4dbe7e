# The program that runs a saved graph with no Python.

add_executable(rushlight-run programs/run_graph.cpp)
target_link_libraries(rushlight-run PRIVATE rushlight rushlight_options)
# conda-forge's oneDNN needs a newer C++ library than the compiler's, which it finds by itself once it is installed.
target_link_options(rushlight-run PRIVATE LINKER:--allow-shlib-undefined)
